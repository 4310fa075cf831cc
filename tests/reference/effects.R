# Writes effects.json: the answers of marginaleffects and emmeans. Run it in this folder.
suppressMessages({
  library(marginaleffects)
  library(emmeans)
  library(splines)
})
options(marginaleffects_safe = FALSE)
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
for (name in c("birthwt", "warpbreaks", "insurance", "quine", "trees")) {
  assign(name, read(name))
}
holed <- subset(warpbreaks, !(wool == "B" & tension == "H"))
# A second run from the estimates puts the covariance at the maximum, and not one step before it.
exact <- function(formula, family, data, ...) {
  tight <- glm.control(1e-14, 200)
  first <- do.call(glm, list(formula, family, data, control = tight, ...))
  do.call(glm, list(formula, family, data, start = coef(first), control = tight, ...))
}
# marginaleffects learns a basis anew from changed rows, so these bases are written out.
fits <- list(
  logit = exact(low ~ race * smoke + ns(age, knots = c(20, 25), Boundary.knots = c(14, 45)) +
                  log(lwt) + ptl, binomial(), birthwt),
  probit = exact(low ~ race + I(lwt / 100) + I((lwt / 100)^2) + I(age * lwt / 1000), binomial("probit"), birthwt),
  cloglog = exact(low ~ race + sqrt(lwt) * ht, binomial("cloglog"), birthwt),
  cauchit = exact(low ~ smoke + lwt, binomial("cauchit"), birthwt),
  linear = lm(bwt ~ race * smoke + age + I(age^2) + lwt, birthwt),
  rates = exact(Claims ~ District + Group + Age + offset(log(Holders)), poisson(), insurance),
  quasi = exact(Days ~ Eth * Age + Sex, quasipoisson(), quine),
  gamma = exact(I(Volume / 100) ~ log(Girth) + Height, Gamma(), trees),
  root = exact(Days ~ Eth + Age, poisson("sqrt"), quine),
  inverse_gaussian = exact(I(bwt / 1000) ~ smoke + log(lwt), inverse.gaussian(), birthwt),
  breaks = lm(breaks ~ wool * tension, warpbreaks),
  holed = lm(breaks ~ wool * tension, holed)
)

cases <- list()
keep <- function(model, method, arguments, ...) {
  cases[[length(cases) + 1]] <<- list(model = model, method = method, arguments = arguments, ...)
}
# Wide central differences keep the rounding in nested numerical derivatives below 1e-7.
average <- function(model, method, arguments, order = NULL, ...) {
  fit <- fits[[model]]
  df <- if (summary(fit)$dispersion %||% 0 == 1) Inf else df.residual(fit)
  call <- get(method)
  found <- call(fit, type = "response", df = df, numderiv = "richardson", ...)
  found <- as.data.frame(found)
  if (!is.null(order)) found <- found[do.call(base::order, found[order]), ]
  keep(model, method, arguments, value = I(found$estimate), se = I(found$std.error),
       p_value = I(found$p.value), lower = I(found$conf.low), upper = I(found$conf.high))
}
none <- setNames(list(), character())
races <- levels(birthwt$race)
for (model in c("logit", "probit", "linear")) {
  average(model, "avg_predictions", none)
  average(model, "avg_predictions", list(at = list(race = races)), "race", variables = "race")
  average(model, "avg_comparisons", list(column = "race"), "contrast", variables = "race")
  average(model, "avg_comparisons", list(column = "lwt"), variables = "lwt")
  average(model, "avg_slopes", list(column = "age"), variables = "age", eps = 1e-3)
  average(model, "avg_slopes", list(column = "lwt", by = "race"), "race",
          variables = "lwt", by = "race", eps = 1e-2)
}
average("logit", "avg_slopes", list(column = "smoke"), variables = "smoke")
average("logit", "avg_comparisons", list(column = "ptl"), variables = "ptl")
average("logit", "avg_comparisons", list(column = "race", by = "smoke"), c("smoke", "contrast"),
        variables = "race", by = "smoke")
average("logit", "avg_predictions", list(by = "race", weights = "lwt"), "race",
        by = "race", wts = "lwt")
for (kind in c("ratio", "odds_ratio")) {
  average("logit", "avg_comparisons", list(column = "smoke", kind = kind), variables = "smoke",
          comparison = if (kind == "ratio") "lnratioavg" else "lnoravg")
}
for (model in c("cloglog", "cauchit", "inverse_gaussian")) {
  average(model, "avg_slopes", list(column = "lwt"), variables = "lwt", eps = 1e-2)
}
for (model in "gamma") {
  average(model, "avg_slopes", list(column = "Height"), variables = "Height", eps = 1e-3)
}
average("rates", "avg_predictions", list(by = "Age"), "Age", by = "Age")
average("rates", "avg_comparisons", list(column = "Group"), "contrast", variables = "Group")
for (model in c("quasi", "root")) {
  average(model, "avg_comparisons", list(column = "Eth", by = "Age"), "Age",
          variables = "Eth", by = "Age")
}

columns <- function(object, ...) {
  found <- summary(object, infer = TRUE, ...)
  pick <- function(pattern) I(found[[grep(pattern, names(found))[1]]])
  list(value = I(found[[attr(found, "estName")]]), se = pick("^SE"), p_value = pick("p.value"),
       lower = pick("LCL|lower"), upper = pick("UCL|upper"))
}
means <- function(model, column, by = NULL, at = list(), adjust = "tukey") {
  fit <- fits[[model]]
  df <- if (summary(fit)$dispersion %||% 0 == 1) Inf else df.residual(fit)
  grid <- suppressMessages(emmeans(fit, column, by, at = at, df = df))
  arguments <- Filter(length, list(column = column, by = by, at = at))
  for (scale in c("link", "response")) {
    do.call(keep, c(list(model, "marginal_means", c(arguments, scale = scale)),
                    columns(grid, type = scale)))
  }
  for (each in adjust) {
    do.call(keep, c(list(model, "pairs", c(arguments, adjust = each)),
                    columns(pairs(grid), adjust = each)))
  }
}
means("logit", "race", adjust = c("tukey", "holm", "bonferroni", "none"))
means("logit", "race", "smoke")
means("probit", "race", at = list(lwt = c(100, 150), age = 30))
means("linear", "race", "smoke")
means("linear", "smoke")
means("rates", "Age")
means("quasi", "Age", "Eth", adjust = c("tukey", "holm"))
means("gamma", "Height", at = list(Height = c(70, 80)))
means("breaks", c("wool", "tension"))
means("holed", "tension", "wool", adjust = c("tukey", "bonferroni"))
means("holed", "tension")

terms <- predict(fits$logit, type = "terms")
jsonlite::write_json(
  list(cases = cases, terms = unname(terms[1:4, ]), constant = attr(terms, "constant")),
  "effects.json", digits = I(12), auto_unbox = TRUE, na = "null"
)
