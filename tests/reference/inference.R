# Writes inference.json: what car, sandwich, clubSandwich and R itself give after a fit.
# Run it in this folder.
suppressMessages({library(car); library(sandwich); library(clubSandwich); library(MASS)})
tight <- glm.control(epsilon = 1e-14, maxit = 200)

# `arguments` are likely's keywords. Fits are started again from their estimates, so that the
# working weights that R keeps are those of the maximum.
cases <- list(
  list(id = "lm", data = "birthwt", formula = "bwt ~ race * factor(smoke) + lwt * race + age", family = "lm",
       cluster = c("age", "ftv"), add = c("ui", "I(age^2)", "factor(ht)")),
  list(id = "weighted lm", data = "birthwt", formula = "bwt ~ race * factor(ui) + age", family = "lm",
       weights = "lwt", cluster = c("ftv", "age"), add = c("smoke", "race:age")),
  list(id = "fixed effects", data = "epil", formula = "y ~ factor(subject) + V4 + period", family = "lm",
       cluster = c("subject", "period"), only = c("V4", "period")),
  list(id = "logistic", data = "birthwt", formula = "low ~ race * factor(smoke) + lwt + age", family = "binomial",
       cluster = c("age", "ftv"), add = c("ui", "ht", "race:lwt")),
  list(id = "poisson", data = "epil", formula = "y ~ trt * log(base) + age + factor(period)", family = "poisson",
       cluster = c("subject", "period"), add = c("trt:age", "I(age^2)")),
  list(id = "large clusters", data = "medpar", formula = "los ~ factor(hmo) * factor(white) + age80 + died",
       family = "quasipoisson", cluster = c("admission", "provnum")),
  list(id = "weighted gamma", data = "birthwt", formula = "bwt ~ race * factor(smoke) + age", family = "Gamma",
       weights = "lwt", cluster = c("age", "ftv"), add = c("ui", "ht")),
  list(id = "three factors", data = "quine", formula = "Days ~ Eth * Sex * Age + Lrn", family = "quasipoisson",
       add = c("Eth:Lrn", "Sex:Lrn")),
  list(id = "nested", data = "quine", formula = "Days ~ Eth + Eth:Age + Sex * Eth", family = "gaussian", add = "Lrn"),
  list(id = "no intercept", data = "quine", formula = "Days ~ 0 + Age * Sex + Eth", family = "poisson"),
  list(id = "negative binomial", data = "quine", formula = "Days ~ Eth * Age + Sex", family = "negative_binomial")
)

fit_of <- function(case, d, formula = case$formula) {
  d$.w <- if (is.null(case$weights)) 1 else d[[case$weights]]
  call <- list(formula = as.formula(formula), data = d)
  if (!is.null(case$weights)) call$weights <- quote(.w)
  if (case$family == "lm") return(do.call("lm", call))
  if (case$family == "negative_binomial") return(do.call("glm.nb", c(call, list(control = glm.control(1e-13, 200)))))
  do.call("glm", c(call, list(family = case$family, control = tight)))
}
settled <- function(fit) if (inherits(fit, "glm") && !inherits(fit, "negbin")) update(fit, start = coef(fit)) else fit
read <- function(name) read.csv(paste0("data/", name, ".csv"), stringsAsFactors = TRUE)
tests <- function(table, statistic) {
  table <- table[!rownames(table) %in% c("(Intercept)", "Residuals", "<none>"), ]
  list(df = I(table$Df), statistic = I(table[[statistic]]), p_value = I(table[[grep("^Pr", names(table))]]))
}

answer <- function(case) {
  d <- read(case$data)
  plain <- fit_of(case, d)
  fit <- settled(plain)
  linear <- case$family == "lm"
  options(contrasts = c("contr.sum", "contr.poly"))
  summed <- settled(fit_of(case, d))
  options(contrasts = c("contr.treatment", "contr.poly"))
  rows <- c(1:4, nrow(d))
  shown <- if (is.null(case$only)) names(coef(fit)) else case$only
  out <- list(studentized = rstudent(fit)[rows], dfbetas = dfbetas(fit)[rows, shown],
              hc2 = sqrt(diag(vcovHC(fit, "HC2")))[shown], places = I(match(shown, names(coef(fit))) - 1))
  if (attr(terms(fit), "intercept")) out$vif <- I(as.matrix(suppressMessages(vif(fit)))[, 1])
  for (type in 2:3) {
    own <- if (type == 3) summed else fit
    out[[paste0("type", type)]] <- tests(Anova(own, type = type), if (linear) "F value" else "LR Chisq")
    if (!linear && case$family != "negative_binomial") {
      table <- Anova(own, type = type, test.statistic = "F")
      out[[paste0("type", type, "_f")]] <- tests(table, grep("^F", names(table), value = TRUE))
    }
    wald <- if (linear) Anova(own, type = type, vcov. = vcovHC(own, "HC2")) else
      Anova(own, type = type, test.statistic = "Wald", vcov. = vcovHC(own, "HC2"))
    out[[paste0("type", type, "_hc2")]] <- tests(wald, if (linear) "F" else "Chisq")[1:2]
  }
  if (!is.null(case$cluster)) {
    first <- d[[case$cluster[1]]]
    for (type in c("HC0", "HC1"))
      out[[paste0("two_way_", tolower(type))]] <- vcovCL(fit, d[case$cluster], type = type, multi0 = FALSE)[shown, shown]
    cr2 <- vcovCR(fit, first, "CR2")
    each <- coef_test(fit, cr2, coefs = shown)
    joint <- Wald_test(fit, constrain_zero(tail(shown, 2)), cr2, test = "HTZ")
    difference <- t(as.numeric(names(coef(fit)) == tail(shown, 1)) - 2 * (names(coef(fit)) == tail(shown, 2)[1]))
    out$cr2 <- list(se = each$SE, df = each$df_Satt, p_value = each$p_Satt,
                    joint = c(joint$Fstat, joint$df_denom, joint$p_val),
                    contrast = Wald_test(fit, difference, cr2, test = "HTZ")$p_val)
  }
  for (test in if (!is.null(case$add)) c("Chisq", "F")) {
    table <- suppressWarnings(add1(fit, case$add, test = test))
    out[[paste0("add1_", tolower(test))]] <- setNames(as.list(table[-1, ncol(table)]), rownames(table)[-1])
  }
  c(case, list(expect = out))
}

searches <- list(
  list(id = "backward lm", data = "swiss", formula = "Fertility ~ .", family = "lm", k = 2),
  list(id = "backward logistic", data = "birthwt", formula = "low ~ age + lwt + race * smoke + ptl + ht + ui + ftv",
       family = "binomial", k = 2),
  list(id = "both ways", data = "birthwt", formula = "low ~ age + ftv", family = "binomial", k = 2,
       scope = "~ (age + lwt + race + smoke + ht + ui + ftv)^2"),
  list(id = "bic", data = "quine", formula = "Days ~ Eth * Sex * Age", family = "gaussian", k = log(146), scope = "~ . + Lrn"),
  list(id = "theta", data = "quine", formula = "Days ~ (Eth + Sex + Age + Lrn)^2", family = "negative_binomial", k = 2)
)
search <- function(case) {
  d <- read(case$data)
  fit <- fit_of(case, d)
  chosen <- if (is.null(case$scope)) step(fit, k = case$k, trace = 0) else
    step(fit, as.formula(case$scope), k = case$k, trace = 0)
  c(case, list(expect = list(terms = I(attr(terms(chosen), "term.labels")), aic = AIC(chosen))))
}

quine <- read("quine")
quasi <- lapply(c(Days ~ Eth, Days ~ Eth + Age, Days ~ Eth * Age + Sex), glm, quasipoisson, quine, control = tight)
quasi <- do.call(anova, c(lapply(quasi, function(f) glm(formula(f), quasipoisson, quine, start = coef(f))), test = "F"))
versions <- sapply(c("base", "car", "sandwich", "clubSandwich"), function(p) format(packageVersion(p)), simplify = FALSE)
lines <- function(x) paste(sapply(x, jsonlite::toJSON, auto_unbox = TRUE, digits = I(12), na = "null"), collapse = ",\n")
cat('{"versions": ', lines(list(versions)), ',\n"quasi": ', lines(list(list(f = quasi$F[-1], p_value = quasi$`Pr(>F)`[-1]))),
    ',\n"fits": [\n', lines(lapply(cases, answer)), '\n],\n"steps": [\n', lines(lapply(searches, search)), "\n]}\n",
    sep = "", file = "inference.json")
