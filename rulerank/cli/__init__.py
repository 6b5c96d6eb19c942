"""The command line: one thin file per command, each calling the stage of the same name."""
