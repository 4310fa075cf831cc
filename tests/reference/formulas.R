# Writes formulas.json: R's fits of formulas that exercise its rules for terms, contrasts and bases.
# Run it in this folder.
library(splines)
d <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
d$smoker <- factor(ifelse(d$smoke == 1, "yes", "no"))
formulas <- c(
  "bwt ~ race * smoker * age", "bwt ~ age:race + lwt", "bwt ~ age:race + age - 1",
  "bwt ~ 0 + race:smoker", "bwt ~ smoker + race - 1", "bwt ~ race / smoker / age",
  "bwt ~ (age + lwt + race)^2 - age:lwt", "bwt ~ smoker + age %in% smoker",
  "bwt ~ (age + lwt):(race + smoker)", "bwt ~ race:age + smoker:race:age", "bwt ~ 1",
  "bwt ~ poly(age, 3)", "bwt ~ poly(age, lwt, degree = 2)", "bwt ~ poly(age, 2, raw = TRUE)",
  "bwt ~ poly(age, 2) * race", "bwt ~ smoker:poly(age, 2):race",
  "bwt ~ poly(age, 2):poly(lwt, 2)", "bwt ~ bs(age, df = 6)",
  "bwt ~ bs(lwt, knots = c(120, 150), degree = 2)", "bwt ~ bs(age, 5, intercept = TRUE) - 1",
  "bwt ~ bs(age, df = 5, Boundary.knots = c(16, 35))", "bwt ~ ns(lwt, df = 4) + ns(age, 1)",
  "log(bwt) ~ scale(lwt) + I(-age^2 / 2) + offset(log(lwt, 10))",
  "bwt ~ I(age > 25 & !(race == 'white')) + pmin(lwt, 150) + ifelse(age %% 2 == 0, lwt, 0)",
  "bwt ~ relevel(race, ref = 'white') + factor(ui)"
)
new <- d[c(1, 2, 3), ]
new$age <- c(10, 22.5, 50)
new$lwt <- c(260, 70, 133)
listed <- function(x) paste0("[", paste(ifelse(is.na(x), "null", sprintf("%.15g", x)), collapse = ", "), "]")
cases <- sapply(formulas, function(formula) {
  fit <- lm(as.formula(formula), d)
  sprintf('{"id": "%s",\n "coef": %s,\n "predictions": %s}', formula, listed(coef(fit)),
          listed(suppressWarnings(predict(fit, new))))
})
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "formulas.json")
