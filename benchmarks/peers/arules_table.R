# arules: TABLE TARGET MIN_COUNT MIN_CONFIDENCE MAX_LENGTH BINS
# Reads a table, cuts its numbers, and writes the rules that conclude the target to theirs.parquet.
# BINS holds lines of "column,edge,edge,...", so that both tools mine the same items; a column not in it is dropped.
suppressMessages(library(arules))
given <- commandArgs(TRUE)
rows <- read.csv(given[1], stringsAsFactors = TRUE, na.strings = "", check.names = FALSE)
rows <- rows[!is.na(rows[[given[2]]]), ]
columns <- list()
for (line in strsplit(readLines(given[6]), ",")) {
  values <- rows[[line[1]]]
  edges <- c(-Inf, as.numeric(line[-1]), Inf)
  columns[[line[1]]] <- if (length(line) > 1) cut(values, edges, right = FALSE, dig.lab = 12) else factor(values)
}
baskets <- transactions(data.frame(columns, check.names = FALSE))
limits <- list(support = (as.numeric(given[3]) - 0.5) / length(baskets), confidence = as.numeric(given[4]),
               minlen = 2, maxlen = as.integer(given[5]), maxtime = 0)
targets <- itemLabels(baskets)[itemInfo(baskets)$variables == given[2]]
rules <- apriori(baskets, limits, appearance = list(rhs = targets), control = list(verbose = FALSE))
nanoparquet::write_parquet(DATAFRAME(rules), "theirs.parquet")
