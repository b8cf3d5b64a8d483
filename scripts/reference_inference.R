# R's type III tests, Kenward-Roger tests, further families, weights, splines and codings, for the simulated table of
# reference_after_fitting.R. Run from the repository's root:
#   Rscript scripts/reference_inference.R
# Each case holds the arguments of the matching rlmem call, and R's answer.
suppressMessages({library(lmerTest); library(glmmTMB); library(ordinal); library(splines); library(jsonlite)})
data <- read.csv("tests/mixed/after_fitting/table.csv", stringsAsFactors = TRUE)
tight <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)

answer <- function(fit, arguments, table = coef(summary(fit)), ...) {
  list(arguments = arguments, terms = rownames(table), estimate = table[, 1], se = table[, 2],
       df = if ("df" %in% colnames(table)) table[, "df"], loglik = as.numeric(logLik(fit)), ...)
}
type3 <- function(table) list(term = rownames(table), statistic = table[["F value"]], df_term = table$NumDF, df = table$DenDF)
linear <- function(formula, ..., ddf = "Satterthwaite", rows = data) {
  fit <- lmer(as.formula(formula), rows)
  answer(fit, list(formula = formula, ...), coef(summary(fit, ddf = ddf)), anova = type3(anova(fit, ddf = ddf)))
}
tmb <- function(formula, name, family, dispersion = identity, weights = NULL) {
  data$w <- if (is.null(weights)) 1 else data[[weights]]
  fit <- glmmTMB(as.formula(formula), data, family, weights = if (!is.null(weights)) w)
  arguments <- c(list(formula = formula, family = name, link = family$link), weights = weights)
  answer(fit, arguments, coef(summary(fit))$cond, dispersion = dispersion(sigma(fit)))
}
weighted <- function(formula, family, weights) {
  data$w <- data[[weights]]
  fit <- switch(family,
    gaussian = lmer(as.formula(formula), data, weights = w),
    ordinal = clmm(update(as.formula(formula), factor(.) ~ .), data = data, weights = w),
    glmer(as.formula(formula), data, family, weights = w, control = tight))
  answer(fit, list(formula = formula, family = family, weights = weights), dispersion = if (family == "gaussian") sigma(fit))
}
coded <- data
contrasts(coded$cond) <- cbind("_c" = c(-1, -1, 2))
colnames(contrasts(coded$cond))[2] <- "2"

cases <- list(
  factors = linear("y ~ cond * group * x + sex + (1 + x | id)"),
  curve = linear("y ~ ns(x, 3) * group + ns(minutes, knots = 2, Boundary.knots = c(1.2, 2.8)) + (1 | id)"),
  own_codes = linear("y ~ cond * x + (1 | id)", contrasts = list(cond = list("_c" = c(-1, -1, 2))), rows = coded),
  kenward_roger = linear("y ~ cond * group + x + (1 + x | id) + (1 | item)", inference = "kenward_roger", ddf = "Kenward-Roger"),
  kenward_roger_nested = linear("y ~ factor(id %% 4) + cond + (1 | id) + (1 | id:cond)", inference = "kenward_roger", ddf = "Kenward-Roger"),
  gamma = tmb("rt ~ cond + x + (1 + x | id)", "gamma", Gamma("log"), function(cv) 1 / cv^2),
  beta = tmb("plogis(y) ~ group + x + (1 | id) + (1 | item)", "beta", beta_family()),
  negative_binomial = tmb("I(errors * period) ~ cond + x + offset(log(minutes)) + (1 | id)", "negative_binomial", nbinom2()),
  beta_binomial = tmb("cbind(wins, tries - wins) ~ group + (1 | id)", "beta_binomial", betabinomial()),
  beta_binomial_probit = tmb("cbind(wins, tries - wins) ~ cond + (1 | id)", "beta_binomial", betabinomial("probit")),
  weighted_beta = tmb("plogis(y) ~ x + (1 | id)", "beta", beta_family(), weights = "period"),
  weighted_linear = weighted("y ~ cond + x + (1 + x | id)", "gaussian", "minutes"),
  weighted_poisson = weighted("errors ~ x + (1 | id)", "poisson", "period"),
  weighted_ordinal = weighted("rating ~ x + (1 | id)", "ordinal", "period"),
  proportions = weighted("I(wins / tries) ~ x + (1 | id)", "binomial", "tries")
)
write_json(cases, "tests/mixed/inference/r_answers.json", auto_unbox = TRUE, digits = 8, null = "null")
