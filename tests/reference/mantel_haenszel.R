# Writes mantel_haenszel.json. Run it from this folder.
# UCBAdmissions (Bickel, Hammel & O'Connell 1975), Titanic (Dawson 1995), HairEyeColor (Snee 1974)
# and esoph (Breslow & Day 1980) are in R's datasets package.
heavy <- factor(as.integer(esoph$alcgp) > 2, c(TRUE, FALSE))
oesophagus <- xtabs(cbind(ncases, ncontrols) ~ heavy + agegp, esoph)
cases <- list(
  admissions = UCBAdmissions,
  oesophagus = aperm(oesophagus, c(1, 3, 2)),
  # No crew were children, so one stratum is empty, and no child of the first two classes died.
  titanic = array(aperm(Titanic, c(2, 4, 1, 3)), c(2, 2, 8)),
  titanic_children = aperm(Titanic[1:2, , , ], c(3, 4, 1, 2))[, , , "Male"],
  hair_and_eyes = HairEyeColor[c(1, 4), 1:2, ],
  admissions_times_ten = 10 * UCBAdmissions
)
answers <- list()
for (id in names(cases)) for (exact in c(FALSE, TRUE)) for (side in c("two.sided", "less", "greater")) {
  x <- cases[[id]]
  # R refuses strata of fewer than two units.
  test <- mantelhaen.test(x[, , apply(x, 3, sum) > 1], correct = FALSE, exact = exact,
                          alternative = side, conf.level = 0.9)
  answers[[length(answers) + 1]] <- list(
    id = paste(id, if (exact) "exact" else "asymptotic", side, sep = "-"),
    cells = as.vector(aperm(x, c(2, 1, 3))), exact = exact, alternative = sub(".", "-", side, fixed = TRUE),
    statistic = unname(test$statistic), p_value = test$p.value,
    odds_ratio = unname(test$estimate), limits = as.vector(test$conf.int)
  )
}
lines <- sapply(answers, jsonlite::toJSON, auto_unbox = TRUE, digits = I(15), na = "string")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "mantel_haenszel.json")
