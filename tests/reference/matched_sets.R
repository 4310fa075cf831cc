# Writes matched_sets.json, data/infert.csv and data/esoph.csv. Run it from this folder.
# infert (Trichopoulos et al. 1976) and esoph (Breslow & Day 1980) are in R's datasets package.
library(survival)
infert <- with(infert, data.frame(
  case, spontaneous, induced, age, parity, education = sub("yrs", "", sub(" ", "", education)),
  set = stratum, pooled = pooled.stratum
))
esoph <- with(esoph, data.frame(
  age = as.integer(agegp), alcohol = as.integer(alcgp), tobacco = as.integer(tobgp),
  cases = ncases, controls = ncontrols
))
write.csv(infert, "data/infert.csv", row.names = FALSE, quote = FALSE)
write.csv(esoph, "data/esoph.csv", row.names = FALSE, quote = FALSE)
people <- rbind(
  cbind(esoph[rep(seq_len(nrow(esoph)), esoph$cases), ], case = 1),
  cbind(esoph[rep(seq_len(nrow(esoph)), esoph$controls), ], case = 0)
)
birthwt <- read.csv("data/birthwt.csv")
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 50)
answer <- function(name, data, response, right, set) {
  data$S <- data[[set]]
  fitted <- function(right) {
    clogit(as.formula(paste(response, "~", right, "+ strata(S)")), data, method = "exact", control = tight)
  }
  fit <- fitted(right)
  labels <- attr(terms(as.formula(paste("~", right))), "term.labels")
  steps <- sapply(seq_along(labels), function(k) {
    offsets <- regmatches(right, regexpr("offset\\(.*\\)", right))
    fitted(paste(c(labels[1:k], offsets), collapse = " + "))$loglik[2]
  })
  list(
    data = name, formula = paste(response, "~", right), strata = set, coef = I(unname(coef(fit))),
    cov = unname(vcov(fit)), loglik = fit$loglik[2], null_loglik = fit$loglik[1], aic = AIC(fit),
    score = unname(fit$score), wald = unname(fit$wald.test), steps = I(steps)
  )
}
answers <- list(
  answer("infert", infert, "case", "spontaneous + induced", "set"),
  answer("infert", infert, "case", "factor(spontaneous) + factor(induced)", "pooled"),
  answer("infert", infert, "case", "spontaneous * induced + age", "education"),
  answer("infert", infert, "case", "spontaneous + offset(induced / 2)", "pooled"),
  answer("esoph", people, "case", "factor(alcohol) + tobacco", "age"),
  answer("birthwt", birthwt, "low", "lwt + smoke + race", "age")
)
lines <- sapply(answers, jsonlite::toJSON, auto_unbox = TRUE, digits = I(15))
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "matched_sets.json")
