from rulerank.cli.entry import run

run()
