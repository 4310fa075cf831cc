# Writes absorbed.json: fixest's figures for fits with absorbed effects. Run it in this folder.
library(fixest)

fit <- function(data, formula, family, clusters) {
  frame <- read.csv(paste0("data/", data, ".csv"))
  # One patient has no seizures, and fixest does not go to the limit.
  if (data == "epil") frame <- frame[ave(frame$y, frame$subject) > 0, ]
  model <- if (family == "gaussian") {
    feols(as.formula(formula), frame, fixef.tol = 1e-11, fixef.rm = "none")
  } else {
    feglm(as.formula(formula), frame, family, glm.tol = 1e-12, glm.iter = 100, fixef.tol = 1e-11,
          fixef.rm = "none")
  }
  errors <- function(...) unname(c(se(model, ...)))
  by <- reformulate(clusters)
  list(
    data = data, formula = formula, family = family, clusters = I(clusters),
    coef = I(unname(coef(model))), deviance = deviance(model),
    se = I(errors(vcov = "iid", ssc = ssc(K.adj = family == "gaussian", K.exact = TRUE))),
    hc1 = I(errors(vcov = "hetero", ssc = ssc(K.exact = TRUE))),
    clustered = I(errors(vcov = by, ssc = ssc(G.df = "conventional")))
  )
}

jsonlite::write_json(list(
  fit("epil", "y ~ V4:base + period:age | subject + period", "poisson", "subject"),
  fit("epil", "log1p(y) ~ V4:base + period:age | subject + period", "gaussian", "subject"),
  fit("epil", "y ~ period | subject", "gaussian", c("subject", "period")),
  fit("epil", "y ~ log(base) + age | trt^period", "poisson", "subject"),
  fit("birthwt", "low ~ age + lwt + smoke | race + ui + ht", "binomial", "age")
), "absorbed.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
