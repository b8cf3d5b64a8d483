# R's answers on the simulated files of jepma2020, prepared here from the raw columns, for tests/papers.
#   python -c "from rlmem.papers.jepma2020.simulate import write_files; write_files('simulated')"
#   Rscript scripts/jepma_reference.R simulated tests/papers/jepma2020_r.json
suppressMessages({library(nlme); library(lme4)})
arguments <- commandArgs(TRUE)
people <- read.csv(file.path(arguments[1], "participants.csv"))
people$adolescent <- ifelse(people$age < 18, 1, -1)

stacked <- function(task) {
  rows <- merge(do.call(rbind, lapply(list.files(file.path(arguments[1], task), full.names = TRUE), read.csv)), people)
  rows[order(rows$id, rows$block, rows$trial), ]
}
with_polynomials <- function(rows) {
  rows[c("linear", "quadratic")] <- scale(poly(rows$trial, 2))
  rows
}
answer <- function(fit, ...) {
  table <- coef(summary(fit))
  list(term = rownames(table), estimate = table[, 1], se = table[, 2], loglik = c(logLik(fit)), n = nobs(fit), ...)
}
linear_model <- function(rows, outcome) {
  fit <- lme(reformulate("(linear + quadratic) * noise * adolescent", outcome), with_polynomials(rows),
             random = list(id = pdDiag(~ (linear + quadratic) * noise)),
             correlation = corAR1(0.1, form = ~ trial | id / block),
             control = lmeControl(msMaxIter = 500, msMaxEval = 2000, apVar = FALSE))
  answer(fit, phi = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)))
}
logistic_model <- function(formula, rows) {
  control <- glmerControl("bobyqa", tolPwrss = 1e-10)
  fit <- glmer(formula, with_polynomials(rows), binomial, control)
  # For a singular fit lme4 skips the Hessian, and its SEs then take the variances as known. These use its deviance's.
  deviance <- glmer(formula, with_polynomials(rows), binomial, control, devFunOnly = TRUE)
  theta <- getME(fit, "theta")
  se <- sqrt(diag(2 * solve(optimHess(c(theta, fixef(fit)), deviance))))[-seq_along(theta)]
  modifyList(answer(fit), list(se = se))
}

estimates <- within(stacked("estimation"), {
  noise <- ifelse(noise_sd == 8, 1, -1)
  estimate[estimate < 1 | estimate > 100] <- NA
  rate <- ave(estimate, id, block, FUN = function(x) c(diff(x), NA)) / (outcome - estimate)
})
rates <- subset(estimates, is.finite(rate))
limit <- function(p) ave(rates$rate, rates$adolescent, FUN = function(x) quantile(x, p))
rates <- subset(rates, rate >= limit(0.01) & rate <= limit(0.99))

choices <- stacked("choice")
mean_before <- function(side) {
  before <- function(x) ave(x, choices$id, choices$block, FUN = cumsum) - x
  before(choices$outcome * (choices$choice == side)) / before(as.numeric(choices$choice == side))
}
choices$lead <- mean_before("left") - mean_before("right")
choices$correct <- with(choices, ifelse(choice == "left", mean_left, mean_right) == pmax(mean_left, mean_right))
informed <- transform(subset(choices, lead != 0), explore = (choice == "left") == (lead < 0), gap = c(scale(abs(lead))))

jsonlite::write_json(list(
  versions = list(R = as.character(getRversion()), nlme = format(packageVersion("nlme")), lme4 = format(packageVersion("lme4"))),
  certainty_model = linear_model(subset(estimates, trial > 1 & !is.na(estimate)), "certainty"),
  rate_model = linear_model(rates, "rate"),
  accuracy = logistic_model(correct ~ (linear + quadratic) * adolescent + (1 + linear + quadratic || id), choices),
  exploration = logistic_model(
    explore ~ (linear + quadratic + gap) * adolescent + (1 + linear + quadratic + gap || id), informed)
), arguments[2], auto_unbox = TRUE, digits = NA, pretty = TRUE)
