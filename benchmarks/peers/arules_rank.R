# arules: DATA MIN_COUNT MIN_CONFIDENCE redundant|pipeline
# "redundant" prints the seconds that is.redundant alone takes; "pipeline" mines, scores and writes the top 20.
suppressMessages(library(arules))
given <- commandArgs(TRUE)
baskets <- read.transactions(given[1], sep = if (endsWith(given[1], ".csv")) "," else "")
limits <- list(support = (as.numeric(given[2]) - 0.5) / length(baskets), confidence = as.numeric(given[3]),
               minlen = 2, maxlen = 100, maxtime = 0)
rules <- apriori(baskets, limits, control = list(verbose = FALSE))
if (given[4] == "redundant") {
  cat(system.time(is.redundant(rules))[["elapsed"]])
} else {
  scores <- interestMeasure(rules, c("leverage", "conviction", "phi", "fishersExactTest"), baskets)
  quality(rules) <- cbind(quality(rules), scores)
  nanoparquet::write_parquet(DATAFRAME(head(rules, 20, by = "phi")), "theirs.parquet")
}
