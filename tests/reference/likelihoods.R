# Writes likelihoods.json, and the data sets that only it uses. Run it in this folder.
# Needs ordinal, pscl, betareg, glmmTMB, sandwich and jsonlite.
suppressMessages({library(ordinal); library(pscl); library(betareg); library(glmmTMB); library(sandwich)})

data(wine); data(bioChemists); data(GasolineYield); data(FoodExpenditure)
write.csv(transform(wine[c("rating", "temp", "contact", "judge")], rating = as.integer(rating)),
          "data/wine.csv", row.names = FALSE, quote = FALSE)
write.csv(bioChemists, "data/biochemists.csv", row.names = FALSE, quote = FALSE)
write.csv(GasolineYield[c("yield", "temp", "batch")], "data/gasoline_batches.csv",
          row.names = FALSE, quote = FALSE)
read <- function(name) read.csv(paste0("data/", name, ".csv"), stringsAsFactors = TRUE)
cases <- list()
add <- function(name, ...) cases[[name]] <<- lapply(list(...), unname)
errors <- function(covariance) sqrt(diag(covariance))
# Weights and an offset with no meaning, which the tests make in the same way.
beside <- function(d) transform(d, w = 1 + seq_len(nrow(d)) %% 3, o = seq_len(nrow(d)) %% 5 / 10)

wine <- beside(transform(read("wine"), rating = ordered(rating)))
for (link in c("logit", "probit", "cloglog")) for (weighted in c(FALSE, TRUE)) {
  control <- list(gradTol = 1e-11, relTol = 1e-12)
  fit <- if (weighted) clm(rating ~ temp + contact + offset(o), data = wine, weights = w, link = link, control = control)
         else clm(rating ~ temp + contact, data = wine, link = link, control = control)
  add(paste0("ordinal ", link, if (weighted) " weighted"), coef = coef(fit), se = errors(vcov(fit)),
      loglik = c(logLik(fit)), aic = AIC(fit), fitted = predict(fit, wine[1:3, -1])$fit,
      drop1 = drop1(fit, test = "Chisq")$LRT[-1])
}

papers <- beside(read("biochemists"))
for (model in c("zeroinfl", "hurdle")) for (dist in c("poisson", "negbin")) for (weighted in c(FALSE, TRUE)) {
  # With weights, zeroinfl's negative binomial fit stops short of its own maximum.
  if (weighted && model == "zeroinfl" && dist == "negbin") next
  formula <- if (weighted) art ~ fem + kid5 + ment + offset(o) | ment else art ~ . - w - o | . - w - o
  own <- if (weighted) papers$w else rep(1, nrow(papers))
  start <- NULL
  # BFGS stops early, so it starts afresh from where it stopped.
  for (round in 1:6) {
    fit <- do.call(model, list(formula, papers, weights = own, dist = dist, start = start, reltol = 1e-30))
    start <- c(fit$coefficients, if (dist == "negbin") list(theta = fit$theta))
  }
  # The Hessian is a difference of gradients, whose default step of 1e-3 is too long.
  arguments <- list(formula, papers, weights = own, dist = dist, start = start, maxit = 0,
                    ndeps = rep(1e-6, length(unlist(start))))
  if (model == "hurdle") arguments$separate <- FALSE
  fit <- suppressWarnings(do.call(model, arguments))
  add(paste0(model, " ", dist, if (weighted) " weighted"), coef = coef(fit), se = errors(vcov(fit)),
      loglik = c(logLik(fit)), aic = AIC(fit), fitted = fitted(fit)[1:3],
      pearson = residuals(fit, "pearson")[c(1, 500, 900)],
      theta = if (dist == "negbin") fit$theta else NA,
      theta_se = if (dist == "negbin") fit$theta * fit$SE.logtheta else NA,
      hc0 = if (dist == "poisson") errors(sandwich(fit)) else NA)
}

gasoline <- beside(transform(read("gasoline_batches"), batch = factor(batch)))
for (link in c("logit", "probit", "cloglog")) for (weighted in c(FALSE, TRUE)) {
  control <- betareg.control(fstol = 1e-12)
  fit <- if (weighted) betareg(yield ~ batch + temp + offset(o / 10), gasoline, weights = w, link = link, control = control)
         else betareg(yield ~ batch + temp, gasoline, link = link, control = control)
  mean <- 1:11
  add(paste0("beta ", link, if (weighted) " weighted"), coef = coef(fit)[mean],
      se = errors(vcov(fit))[mean], loglik = c(logLik(fit)), aic = AIC(fit), fitted = fitted(fit)[1:3],
      precision = coef(fit)[12], precision_se = errors(vcov(fit))[12],
      pearson = residuals(fit, "pearson")[1:3], deviance = residuals(fit, "deviance")[1:3],
      hc0 = errors(sandwich(fit))[mean])
}

expenses <- beside(read("medexp")[1:1500, ])
for (weighted in c(FALSE, TRUE)) for (power in c(NA, 1.6)) {
  # A weight divides the dispersion.
  fit <- glmmTMB(med ~ age + health, expenses, tweedie(),
                 dispformula = if (weighted) ~ offset(-log(w)) else ~ 1,
                 start = if (!is.na(power)) list(psi = qlogis(power - 1)),
                 map = if (!is.na(power)) list(psi = factor(NA)))
  at <- fit$fit$par
  hessian <- optimHess(at, fit$obj$fn, fit$obj$gr, control = list(ndeps = rep(1e-5, length(at))))
  for (round in 1:4) at <- at - solve(hessian, c(fit$obj$gr(at)))
  found <- if (is.na(power)) 1 + plogis(at[["psi"]]) else power
  add(paste0("tweedie", if (!is.na(power)) " given", if (weighted) " weighted"),
      coef = at[names(at) == "beta"], power = found, loglik = -c(fit$obj$fn(at)),
      aic = 2 * c(fit$obj$fn(at)) + 2 * length(at),
      power_se = if (is.na(power)) tail(errors(solve(hessian)), 1) * (found - 1) * (2 - found) else NA)
}

lines <- sapply(cases, jsonlite::toJSON, digits = I(12), auto_unbox = TRUE, na = "null")
writeLines(c("{", paste0('"', names(cases), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"),
           "likelihoods.json")
