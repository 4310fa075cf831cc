# Writes mixed.json and its data. Run it in this folder.
# `Rscript mixed.R SEED COUNT FOLDER` writes another campaign of random models elsewhere.
suppressMessages({library(lme4); library(glmmTMB); library(mgcv); library(jsonlite)})
args <- commandArgs(TRUE)
seed <- if (length(args)) as.integer(args[1]) else 1
count <- if (length(args)) as.integer(args[2]) else 36
folder <- if (length(args)) args[3] else "."
dir.create(file.path(folder, "data"), FALSE, TRUE)
keep <- function(d, name) {
  path <- file.path(folder, "data", paste0(name, ".csv"))
  write.csv(d, path, row.names = FALSE, quote = FALSE)
  read.csv(path, stringsAsFactors = TRUE)
}
families <- list(
  gaussian = gaussian(), poisson = poisson(), binomial = binomial(), probit = binomial("probit"),
  cloglog = binomial("cloglog"), gamma = Gamma("log"), negative_binomial = nbinom2(),
  beta = beta_family(), tweedie = tweedie()
)
cases <- list()

add <- function(name, d, formula, family = "gaussian", method = "reml", weights = NULL) {
  d$.w <- if (is.null(weights)) 1 else d[[weights]]
  case <- list(id = paste(name, family, method, formula), data = paste0(name, ".csv"),
               formula = formula, family = family, method = method, weights = weights)
  if (family == "gaussian") {
    control <- lmerControl(optCtrl = list(xtol_abs = 1e-12, ftol_abs = 1e-14, xtol_rel = 1e-12))
    fit <- lmer(as.formula(formula), d, weights = .w, REML = method == "reml", control = control)
    case <- c(case, list(coef = I(fixef(fit)), se = I(sqrt(diag(as.matrix(vcov(fit)))))))
    cov <- VarCorr(fit)
    effects <- ranef(fit)
  } else {
    held <- if (family == "tweedie") list(start = list(psi = 0), map = list(psi = factor(NA)))
    fit <- do.call(glmmTMB, c(list(as.formula(formula), d, families[[family]], REML = method == "reml"), held))
    se <- sqrt(diag(vcov(fit)$cond))
    case <- c(case, list(coef = I(fixef(fit)$cond), se = I(se)))
    cov <- VarCorr(fit)$cond
    effects <- ranef(fit)$cond
  }
  # glmmTMB gives no logLik where its Hessian is singular, as on the boundary.
  loglik <- if (family == "gaussian") as.numeric(logLik(fit)) else -fit$fit$objective
  cases[[length(cases) + 1]] <<- c(case, list(
    loglik = loglik, parameters = attr(logLik(fit), "df"), sigma = sigma(fit),
    variances = I(sort(unname(unlist(lapply(cov, diag))))),
    effects = if (name != "mixed") lapply(effects, function(e) unname(as.matrix(e))),
    fitted = head(unname(fitted(fit)), 5)
  ))
}

if (!length(args)) {
  d <- keep(sleepstudy, "sleepstudy")
  add("sleepstudy", d, "Reaction ~ Days + (Days | Subject)")
  add("sleepstudy", d, "Reaction ~ Days + (Days | Subject)", method = "ml")
  add("sleepstudy", d, "Reaction ~ Days + (Days || Subject)")
  add("penicillin", keep(Penicillin, "penicillin"), "diameter ~ (1 | plate) + (1 | sample)")
  add("pastes", keep(Pastes[1:3], "pastes"), "strength ~ (1 | batch) + (1 | batch:cask)")
  add("dyestuff2", keep(Dyestuff2, "dyestuff2"), "Yield ~ (1 | Batch)")
  d <- keep(as.data.frame(nlme::Machines), "machines")
  add("machines", d, "score ~ Machine + (0 + Machine | Worker)")
  d <- keep(cbpp, "cbpp")
  for (method in c("ml", "reml"))
    add("cbpp", d, "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial", method)
  d <- keep(grouseticks[c("INDEX", "TICKS", "BROOD", "YEAR", "LOCATION", "cHEIGHT")], "grouseticks")
  add("grouseticks", d, "TICKS ~ factor(YEAR) + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson", "ml")
  add("grouseticks", d, "TICKS ~ factor(YEAR) + cHEIGHT + (1 | BROOD)", "negative_binomial", "ml")
}

set.seed(seed)
n <- 360
d <- data.frame(x = rnorm(n), z = runif(n), f = sample(c("p", "q", "r"), n, TRUE), w = rexp(n) + 0.2,
                a = paste0("a", sample(24, n, TRUE, (1:24)^0.7)), b = paste0("b", sample(9, n, TRUE)),
                c = paste0("c", sample(3, n, TRUE)), t = runif(n, 0.5, 2))
effect <- function(g) rnorm(nlevels(factor(g)), 0, runif(1, 0.1, 0.7))[factor(g)]
eta <- with(d, 0.3 + 0.4 * x - 0.5 * z + effect(a) + 0.6 * effect(a) * x + effect(b) + 0.7 * effect(paste(a, c)))
d$gaussian <- eta + rnorm(n) / sqrt(d$w)
d$poisson <- rpois(n, d$t * exp(eta))
d$binomial <- d$probit <- d$cloglog <- rbinom(n, 1, plogis(1.5 * eta))
d$gamma <- rgamma(n, 3, 3 / exp(eta))
d$negative_binomial <- rnbinom(n, 2, mu = d$t * exp(eta + 0.5))
d$beta <- pmin(pmax(rbeta(n, 9 * plogis(eta), 9 * plogis(-eta)), 0.001), 0.999)
d$tweedie <- rTweedie(exp(eta), 1.5, 1.2)
d[] <- lapply(d, function(v) if (is.double(v)) signif(v, 4) else v)
d <- keep(d, "mixed")
random <- c("(1 | a)", "(x | a)", "(1 | a) + (1 | b)", "(1 | a/c)", "(x || a)", "(0 + x | a) + (1 | b)",
            "(x | a) + (z | b)", "(1 | a/c) + (1 | b)", "(0 + c | a)", "(x + z | a)")
for (k in seq_len(count)) {
  family <- c("gaussian", "gaussian", names(families))[(k - 1) %% 11 + 1]
  fixed <- sample(c("x + z", "x * z", "x + f", "f - 1 + x"), 1)
  if (family %in% c("poisson", "negative_binomial")) fixed <- paste(fixed, "+ offset(log(t))")
  suppressMessages(suppressWarnings(add(
    "mixed", d, paste(family, "~", fixed, "+", sample(random, 1)), family, sample(c("reml", "ml"), 1),
    if (family == "gaussian" && k %% 2) "w"
  )))
}

# mgcv has the families and the weights that glmmTMB lacks, and the errors of predictions.
d$ac <- factor(paste(d$a, d$c))
additive <- function(response, family, link, call, nested = FALSE) {
  formula <- paste(response, "~ x + z + s(a, bs = 're')", if (nested) "+ s(ac, bs = 're')")
  control <- gam.control(epsilon = 1e-11, newton = list(conv.tol = 1e-10), scale.est = "pearson")
  # mgcv counts Tweedie weights as frequencies, where ours divide the dispersion.
  if (family == "tweedie") d$w <- 1
  fit <- gam(as.formula(formula), call, d, weights = w, method = "REML", control = control)
  rows <- predict(fit, d[1:5, ], se.fit = TRUE)
  list(id = paste(family, link, nested), family = family, link = link,
       formula = paste(response, "~ x + z +", if (nested) "(1 | a/c)" else "(1 | a)"),
       coef = unname(coef(fit)[1:3]), se = unname(sqrt(diag(fit$Vp))[1:3]), edf = sum(fit$edf),
       dispersion = fit$sig2, criterion = -unname(fit$gcv.ubre), effect_se = unname(sqrt(diag(fit$Vp))[4:8]),
       link_fit = as.vector(rows$fit), link_se = as.vector(rows$se.fit))
}
gams <- list(
  additive("gaussian", "gaussian", "identity", gaussian()),
  additive("gaussian", "gaussian", "identity", gaussian(), TRUE),
  additive("poisson", "poisson", "log", poisson(), TRUE),
  additive("poisson", "quasipoisson", "log", quasipoisson()),
  additive("beta", "quasibinomial", "logit", quasibinomial()),
  additive("gamma", "gamma", "log", Gamma("log")),
  additive("gamma", "inverse_gaussian", "log", inverse.gaussian("log")),
  additive("tweedie", "tweedie", "log", Tweedie(1.5, power(0)))
)
write_json(list(cases = cases, gams = gams), file.path(folder, "mixed.json"),
           auto_unbox = TRUE, digits = I(10), null = "null", na = "null")
