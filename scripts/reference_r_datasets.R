# R's answers on the datasets of r_datasets.R. Run from the repository's root; Kenward-Roger takes a minute or two:
#   Rscript scripts/reference_r_datasets.R
# Each case holds the name of its dataset, the arguments of the matching rlmem call, and R's answer.
suppressMessages({library(lmerTest); library(glmmTMB); library(ordinal); library(jsonlite)})
source("scripts/r_datasets.R")
tight <- glmerControl("bobyqa", tolPwrss = 1e-12)

answer <- function(fit, table, covariances, ...) {
  random <- Map(function(v, group) list(group = group, terms = I(rownames(v)), sd = I(sqrt(diag(v)))),
                covariances, names(covariances))
  list(terms = I(rownames(table)), estimate = I(table[, 1]), se = I(table[, 2]), loglik = as.numeric(logLik(fit)),
       n = nobs(fit), random = unname(random), ...)
}
omnibus <- function(table, test, statistic, p) {
  table <- table[rownames(table) != "(Intercept)", ]
  list(test = test, term = rownames(table), statistic = table[[statistic]], p = table[[p]])
}
linear <- function(formula, data, arguments, test) {
  ddf <- if (identical(arguments$inference, "kenward_roger")) "Kenward-Roger" else "Satterthwaite"
  weights <- if (!is.null(arguments$weights)) data[[arguments$weights]]
  fit <- do.call(lmer, list(formula, data, REML = !isFALSE(arguments$reml), weights = weights, control = lmerControl("bobyqa")))
  table <- coef(summary(fit, ddf = ddf))
  answer(fit, table, VarCorr(fit), df = I(table[, "df"]), sigma = sigma(fit), singular = isSingular(fit), anova = switch(test,
    wald = omnibus(anova(fit, ddf = ddf), test, "F value", "Pr(>F)"),
    lrt = omnibus(afex::mixed(formula, data, method = "LRT", progress = FALSE)$anova_table, test, "Chisq", "Pr(>Chisq)")))
}
logistic <- function(formula, data, arguments, test) {
  fit <- glmer(formula, data, binomial, control = tight)
  answer(fit, coef(summary(fit)), VarCorr(fit),
         anova = if (test == "wald") omnibus(car::Anova(fit, type = 3), test, "Chisq", "Pr(>Chisq)"))
}
cumulative <- function(formula, data, ...) {
  fit <- do.call(clmm, list(update(formula, factor(.) ~ .), data = data))
  answer(fit, coef(summary(fit)), ordinal::VarCorr(fit))
}
by_tmb <- function(formula, data, arguments, ...) {
  family <- switch(arguments$family, gamma = Gamma("log"), negative_binomial = nbinom2(), beta = beta_family())
  fit <- glmmTMB(formula, data, family)
  answer(fit, coef(summary(fit))$cond, VarCorr(fit)$cond)
}

case <- function(dataset, formula, family = "gaussian", ..., test = "none") {
  arguments <- list(formula = formula, family = family, ...)
  options(contrasts = c(if (identical(arguments$contrasts, "sum")) "contr.sum" else "contr.treatment", "contr.poly"))
  data <- datasets[[dataset]]
  for (name in names(data)) attr(data[[name]], "contrasts") <- NULL
  fit <- switch(family, gaussian = linear, binomial = logistic, ordinal = cumulative, by_tmb)
  c(list(dataset = dataset, arguments = arguments), Filter(Negate(is.null), fit(as.formula(formula), data, arguments, test)))
}
models <- list(
  sleepstudy = case("sleepstudy", "Reaction ~ Days + (1 + Days | Subject)"),
  crossed = case("penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  singular = case("dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  cbpp = case("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial"),
  ordinal = case("wine", "rating ~ temp + contact + (1 | judge)", "ordinal"),
  f_tests = case("ham", "Informed.liking ~ Gender + Information * Product + (1 | Consumer) + (1 | Consumer:Product)",
                 contrasts = "sum", test = "wald"),
  likelihood_ratios = case("obk", "value ~ treatment * phase + (1 | id) + (1 | id:phase)",
                           contrasts = "sum", reml = FALSE, test = "lrt"),
  wald_tests = case("verbagg", "y ~ Gender * btype + situ + (1 | id)", "binomial", contrasts = "sum", test = "wald"),
  kenward_roger = case("beets", "sugpct ~ block + sow + harvest + (1 | block:harvest)",
                       contrasts = "sum", inference = "kenward_roger", test = "wald"),
  kenward_roger_crossed = case("carrots", "Preference ~ sens2 * Homesize + Age + (1 + sens2 | Consumer) + (1 | Product)",
                               contrasts = "sum", inference = "kenward_roger", test = "wald"),
  gamma = case("fhch", "rt ~ task * stimulus + frequency + (1 + stimulus | id)", "gamma", contrasts = "sum"),
  negative_binomial = case("salamanders", "count ~ spp + mined + (1 | site)", "negative_binomial"),
  beta = case("sk2011", "p ~ instruction * plausibility + inference + (1 | id)", "beta", contrasts = "sum"),
  weights = case("stroop_means", "rt ~ congruency * condition + (1 + condition | pno)", contrasts = "sum", weights = "n")
)

repeated <- suppressWarnings(afex::aov_ez("id", "rt", datasets$md121, within = c("angle", "noise")))
table <- anova(repeated, correction = "GG", es = c("pes", "ges"))
maxwell_delaney <- list(term = rownames(table), statistic = table$F, df1 = table$`num Df`, df2 = table$`den Df`,
                        p = table$`Pr(>F)`, mse = table$MSE, partial_eta2 = table$pes, generalised_eta2 = table$ges)

packages <- c("base", "lme4", "lmerTest", "ordinal", "pbkrtest", "glmmTMB", "afex", "car")
versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, models = models, maxwell_delaney = maxwell_delaney),
           "tests/mixed/r_datasets.json", auto_unbox = TRUE, digits = I(10))
