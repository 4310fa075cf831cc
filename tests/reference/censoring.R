# Writes censoring.json: fits to censored and truncated data sets of the survival package.
suppressMessages({library(survival); library(jsonlite); library(numDeriv)})
data(reliability, package = "survival")

# Turbine wheels were each inspected once, and turbine parts eight times, for cracks (Nelson 1982).
wheels <- with(turbine, data.frame(x = c(0 * hours, hours), upper = c(hours, Inf * hours),
                                   weights = c(failed, inspected - failed)))
parts <- with(cracks, data.frame(x = c(0, days), upper = c(days, Inf), weights = c(fail, 167 - sum(fail))))
lung_days <- with(lung, data.frame(x = time, upper = ifelse(status == 2, time, Inf), weights = 1))
# Days survived by those who had a heart transplant, who enter on its day (Crowley and Hu 1977).
hearts <- with(subset(heart, transplant == 1),
               data.frame(x = stop, upper = ifelse(event == 1, stop, Inf), weights = 1, truncated = start))
sets <- list(wheels = subset(wheels, weights > 0), parts = parts, lung = lung_days, hearts = hearts)
families <- c(Weibull = "weibull", LogNormal = "lognormal", Exponential = "exponential",
              Normal = "gaussian", Logistic = "logistic")

one <- function(d, family) {
  dist <- families[[family]]
  from <- ifelse(d$x == 0 & !dist %in% c("gaussian", "logistic"), NA, d$x)
  y <- Surv(from, ifelse(is.finite(d$upper), d$upper, NA), type = "interval2")
  fit <- survreg(y ~ 1, weights = d$weights, dist = dist, control = list(rel.tolerance = 1e-13))
  at <- c(coef(fit), if (dist != "exponential") log(fit$scale))
  cov <- vcov(fit); loglik <- fit$loglik[2]
  if (!is.null(d$truncated)) {
    # survreg has no truncation, so its distribution functions are maximised here.
    f <- function(p) {
      s <- if (length(p) > 1) exp(p[2]) else 1
      beyond <- function(x) log1p(-psurvreg(x, p[1], s, dist))
      sum(ifelse(d$x == d$upper, log(dsurvreg(d$x, p[1], s, dist)), beyond(d$x)) - beyond(d$truncated))
    }
    at <- optim(at, f, method = "BFGS", control = list(fnscale = -1, reltol = 1e-14))$par
    for (step in 1:5) at <- at - solve(hessian(f, at), grad(f, at))
    cov <- solve(-hessian(f, at)); loglik <- f(at)
  }
  ours <- function(p) switch(family, Weibull = exp(c(-p[2], p[1])), Exponential = exp(p), c(p[1], exp(p[2])))
  slopes <- jacobian(ours, at)
  list(coef = I(unname(ours(at))), se = I(sqrt(diag(slopes %*% cov %*% t(slopes)))), loglik = loglik)
}

cases <- lapply(sets, function(d) {
  wanted <- if (is.null(d$truncated)) names(families) else names(families)[1:3]
  list(data = as.list(d), fits = sapply(wanted, one, d = d, simplify = FALSE))
})
write_json(cases, "censoring.json", digits = 13, auto_unbox = TRUE, na = "string")
