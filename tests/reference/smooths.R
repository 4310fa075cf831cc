# Writes smooths.json, the answers of mgcv, and two data sets. Run it in this folder.
suppressMessages(library(mgcv))
write.csv(MASS::mcycle, "data/mcycle.csv", row.names = FALSE)
set.seed(16)
n <- 300
curves <- data.frame(
  x = round(runif(n), 4), z = round(rexp(n), 3), u = round(rnorm(n), 2), hour = round(runif(n, 0, 24), 1),
  g = sample(c("a", "b", "c"), n, TRUE), site = sample(sprintf("s%02d", 1:15), n, TRUE),
  w = sample(1:4, n, TRUE)
)
eta <- with(curves, sin(5 * x) + 0.5 * cos(z) * x + 0.3 * u + 0.5 * (g == "b") * cos(7 * x) +
              0.4 * sin(pi * hour / 12) + rnorm(15, sd = 0.4)[factor(site)])
curves <- within(curves, {
  y <- round(eta + rnorm(n, sd = 0.6), 3)
  count <- rnbinom(n, mu = w * exp(eta), size = 4)
  hits <- rbinom(n, w, plogis(eta))
  cost <- round(rgamma(n, 3, 3 / exp(eta)), 3)
})
write.csv(curves, "data/curves.csv", row.names = FALSE, quote = FALSE)

cases <- list()
# `ours` is the formula as this library takes it, and `options` its keywords.
case <- function(name, ours, theirs = ours, family = gaussian(), options = list(), ...) {
  data <- na.omit(read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE))
  theirs <- gsub("\\b(s\\([^()]*)\\)", "\\1, bs='cr')", theirs)
  theirs <- gsub("(bs=[^()]*), bs='cr'", "\\1", theirs)
  method <- toupper(if (is.null(options$method)) "reml" else options$method)
  tight <- gam.control(1, epsilon = 1e-10, scale.est = "pearson", newton = list(conv.tol = 1e-9))
  fit <- do.call(gam, list(as.formula(theirs), family, data, method = method, control = tight, ...))
  rows <- round(seq(1, nrow(data), length.out = 12))
  link <- predict(fit, data[rows, ], se.fit = TRUE)
  table <- summary(fit)
  cases[[length(cases) + 1]] <<- list(
    data = name, formula = ours, options = c(options, list(missing = "drop")), rows = rows - 1,
    link = as.vector(link$fit), link_se = as.vector(link$se.fit), coef = I(unname(table$p.coeff)),
    se = I(unname(table$se[seq_along(table$p.coeff)])), edf = I(unname(table$edf)),
    p_value = I(unname(table$s.pv)), total_edf = sum(fit$edf), dispersion = fit$sig2,
    aic = fit$aic, loglik = as.numeric(logLik(fit))
  )
}
as <- function(family, ...) list(family = family, ...)
w <- curves$w
case("mcycle", "accel ~ s(times)")
case("mcycle", "accel ~ s(times, k=30, bs='ps')")
case("airquality", "Ozone ~ s(Temp) + s(Wind) + s(Solar_R)", family = Gamma("log"), options = as("gamma", link = "log"))
case("airquality", "log(Ozone) ~ te(Temp, Wind) + s(Solar_R, k=5)")
case("trees", "Volume ~ s(Girth) + s(Height)", family = Gamma("log"), options = as("gamma", link = "log"))
case("birthwt", "low ~ race + smoke + s(age) + s(lwt)", family = binomial(), options = as("binomial"))
case("curves", "y ~ g + s(x, by=g) + s(z) + s(u)")
case("curves", "y ~ s(x) + s(z, by=u) + s(hour, bs='cc')", options = list(weights = "w"), weights = w)
case("curves", "y ~ s(x) + s(z, bs='cc', k=6)", options = list(method = "ml"))
case("curves", "y ~ s(x) + s(hour, bs='cc', knots=[0, 24])", "y ~ s(x) + s(hour, bs='cc')", knots = list(hour = c(0, 24)))
case("curves", "y ~ te(x, hour, k=c(6, 4), bs=c('ps', 'cc'))")
case("curves", "y ~ s(x) + s(z) + ti(x, z)")
case("curves", "y ~ g + te(x, z, k=4, by=g)")
case("curves", "y ~ te(x, z, hour, k=3)")
case("curves", "count ~ offset(log(w)) + s(x) + s(z, bs='ps')", family = poisson(), options = as("poisson"))
case("curves", "count ~ offset(log(w)) + s(x) + s(u)", family = quasipoisson(), options = as("quasipoisson"))
case("curves", "count ~ offset(log(w)) + g + te(x, z)", family = nb(), options = as("negative_binomial"))
case("curves", "count ~ s(x) + s(hour)", family = Tweedie(1.4, "log"), options = as("tweedie", power = 1.4))
case("curves", "cbind(hits, w - hits) ~ s(x) + s(hour)", family = binomial("probit"), options = as("binomial", link = "probit"))
case("curves", "cost ~ s(x) + s(hour)", family = inverse.gaussian("log"), options = as("inverse_gaussian", link = "log"))
case("curves", "y ~ s(x) + s(hour) + (1 | site)", "y ~ s(x) + s(hour) + s(site, bs='re')")
case("curves", "count ~ s(x) + (1 | site)", "count ~ s(x) + s(site, bs='re')", poisson(), as("poisson"))
jsonlite::write_json(cases, "smooths.json", digits = I(9), auto_unbox = TRUE, na = "null")
