# Writes formulas_r.json for the formulas that formula_corpus.py passes on the standard input.
library(splines)
whole <- read.csv("data/formula_corpus.csv")
whole$flag <- whole$flag == 1
whole$h <- factor(whole$h, c("w", "u", "v"))
whole$o <- ordered(whole$o, c("low", "mid", "high"))
holed <- whole
for (name in setdiff(whole$lost, "none")) holed[whole$lost == name, name] <- NA
answer <- function(line) {
  text <- substring(line, 3)
  holes <- startsWith(line, "1")
  frame <- model.frame(as.formula(text), if (holes) holed else whole, drop.unused.levels = TRUE)
  # R keeps a column for a logical value that never occurs, and learns before it drops rows.
  if (any(sapply(frame, function(v) NROW(unique(v)) < 2))) stop("constant")
  if (!holes && nrow(frame) < nrow(whole)) stop("dropped")
  X <- model.matrix(terms(frame), frame)
  fit <- lm.fit(X, frame$y)
  if (kappa(X[, !is.na(fit$coefficients), drop = FALSE], exact = TRUE) > 1e6) stop("unstable")
  coef <- ifelse(is.na(fit$coefficients), "null", sprintf("%.11g", fit$coefficients))
  sprintf('{"id": "%s", "holes": %d, "rows": %d, "coef": [%s]}', text, holes, nrow(X),
          paste(coef, collapse = ", "))
}
cases <- unlist(lapply(readLines("stdin"), function(line) {
  tryCatch(suppressWarnings(answer(line)), error = function(error) NULL)
}))
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "formulas_r.json")
