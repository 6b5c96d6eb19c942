"""Where data comes from: files, directories, standard input and frames."""
