# Writes standardized_paths.json: glmnet's paths on standardised columns. Run it in this folder.
library(glmnet)
glmnet.control(fdev = 0)
d <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
x <- model.matrix(~ age + lwt + race * smoke, d)[, -1]
w <- 1 + seq_len(nrow(d)) %% 3
fold <- 1 + seq_len(nrow(d)) %% 4

path <- function(y, family, alpha, lambda, intercept = TRUE) {
  cv <- cv.glmnet(x, d[[y]], weights = w, family = family, alpha = alpha, lambda = lambda,
                  intercept = intercept, foldid = fold,
                  control = list(thresh = 1e-16, maxit = 1e8))
  coef <- t(as.matrix(coef(cv$glmnet.fit)))
  list(response = y, family = family, l1_ratio = alpha, intercept = intercept, penalties = lambda,
       coefs = unname(if (intercept) coef else coef[, -1]), test_loss = cv$cvm, test_se = cv$cvsd)
}
cases <- list(
  path("bwt", "gaussian", 1, c(100, 30, 5)),
  path("low", "binomial", 0.5, c(0.1, 0.03, 0.005)),
  path("low", "binomial", 0, c(1, 0.1, 0.01)),
  path("ftv", "poisson", 1, c(0.1, 0.03, 0.005), intercept = FALSE)
)
jsonlite::write_json(list(glmnet = as.character(packageVersion("glmnet")), cases = cases),
                     "standardized_paths.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
