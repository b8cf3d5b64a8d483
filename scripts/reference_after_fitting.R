# What emmeans, anova and performance say about models of a simulated table. Run from the repository's root:
#   Rscript scripts/reference_after_fitting.R
# Each case holds the arguments of the matching rlmem call, and R's answer.
suppressMessages({library(lmerTest); library(ordinal); library(emmeans); library(performance); library(jsonlite)})
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE, msg.nesting = FALSE)
set.seed(3)
folder <- "tests/mixed/after_fitting"
people <- 24
data <- expand.grid(item = 1:20, id = seq_len(people))
data <- data[runif(nrow(data)) < 0.6 + data$id / 70, ]
n <- nrow(data)
data <- within(data, {
  group <- ifelse(id %% 3 == 0, "old", "young")
  cond <- sample(c("a", "b", "c"), n, TRUE, c(3, 2, 2))
  period <- sample(c(1, 2, 4, 8), n, TRUE)
  sex <- id %% 2
  x <- round(rnorm(n, 1), 2)
  gappy <- replace(round(rnorm(n), 2), c(4, 90, 200), NA)
  minutes <- round(runif(n, 1, 3), 1)
})
eta <- with(data, -0.5 + 0.4 * (cond == "b") + 0.7 * (cond == "c") * (group == "old") + 0.3 * x - 0.25 * x * (cond == "b") +
              0.05 * period + rnorm(people, 0, 0.7)[id] + rnorm(people, 0, 0.4)[id] * x + rnorm(20, 0, 0.4)[item])
data <- within(data, {
  y <- round(eta + rnorm(n), 2)
  rt <- round(exp(eta / 3 + rnorm(n, 0, 0.3)), 3)
  hit <- rbinom(n, 1, plogis(eta))
  tries <- sample(3:8, n, TRUE)
  wins <- rbinom(n, tries, plogis(eta))
  errors <- rpois(n, minutes * exp(eta / 2))
  rating <- findInterval(eta + rlogis(n), c(-1, 0.3, 1.5)) + 1
})
write.csv(data, file.path(folder, "table.csv"), row.names = FALSE, na = "", quote = FALSE)

model <- function(formula, family = "gaussian", ...) list(formula = formula, family = family, ...)
models <- list(
  linear = model("y ~ cond * group + cond * x + sex + (1 + x | id)"),
  curved = model("y ~ factor(period) + poly(x, 2) * group + scale(gappy) + (1 | id) + (1 | item)"),
  logged = model("log(rt) ~ cond + group + (1 | id)"),
  moderated = model("y ~ x * minutes + (1 | id)", reml = FALSE),
  empty_cell = model("y ~ cond * group + (1 | id)", where = "cond != 'c' | group != 'young'"),
  logit = model("hit ~ cond * group + x + (1 | id)", "binomial"),
  probit = model("hit ~ cond * x + (1 | id) + (1 | item)", "binomial", link = "probit"),
  counts = model("cbind(wins, tries - wins) ~ cond * group + x + (1 + x | id)", "binomial"),
  rate = model("errors ~ cond + x + offset(log(minutes)) + (1 | id)", "poisson"),
  poisson = model("errors ~ cond + x + (1 | id) + (1 | item)", "poisson"),
  ordinal = model("rating ~ cond * group + x + (1 | id)", "ordinal"),
  intercept = model("y ~ cond + (1 | id)"),
  gappy = model("y ~ cond + x + gappy + (1 | id)"),
  slope = model("y ~ cond + x + gappy + (1 + x | id)"),
  logit_small = model("hit ~ x + (1 | id)", "binomial"),
  ordinal_small = model("rating ~ x + (1 | id)", "ordinal")
)
fit <- function(spec, rows = data) {
  formula <- as.formula(spec$formula)
  if (!is.null(spec$where)) rows <- rows[eval(str2lang(spec$where), rows), ]
  if (spec$family == "ordinal") {
    rows <- transform(rows, rating = ordered(rating), id = factor(id))
    # By default clmm stops 0.001 short of the optimum. It warns of trial steps on the way there.
    return(suppressWarnings(do.call(clmm, list(formula, data = rows, control = clmm.control(gradTol = 1e-8)))))
  }
  if (spec$family == "gaussian") {
    return(suppressMessages(do.call(lmer, list(formula, rows, REML = !isFALSE(spec$reml), control = lmerControl("bobyqa")))))
  }
  family <- do.call(spec$family, as.list(spec$link))
  do.call(glmer, list(formula, rows, family, control = glmerControl("bobyqa", tolPwrss = 1e-12)))
}
fits <- lapply(models, fit)

marginal <- function(name, call, arguments, grid, ...) {
  table <- as.data.frame(summary(grid, infer = TRUE, ...))
  first <- match("SE", names(table)) - 1
  list(model = name, call = call, arguments = arguments, estimate = I(table[[first]]), se = I(table$SE), df = I(table$df),
       ci_low = I(table[[first + 3]]), ci_high = I(table[[first + 4]]), p = I(table$p.value))
}
em <- function(name, ...) suppressMessages(emmeans(fits[[name]], ...))
trend <- function(name, specs, ...) suppressMessages(emtrends(fits[[name]], specs, "x", delta.var = 1e-5, ...))
means <- function(name, arguments, ...) marginal(name, "marginal_means", arguments, ...)
contrasts <- function(name, arguments, ...) marginal(name, "marginal_contrasts", arguments, ...)
slopes <- function(name, arguments, ...) marginal(name, "simple_slopes", c(predictor = "x", arguments), ...)
cond <- list(factors = "cond")
cells <- list(factors = c("cond", "group"))
response <- list(scale = "response")
spread <- function(values) mean(values) + c(-1, 0, 1) * sd(values)
each <- function(values, make) unname(lapply(values, make))

answers <- list(marginal = c(
  each(c("linear", "logged", "logit", "probit", "counts", "rate", "ordinal", "empty_cell"), \(m) means(m, cond, em(m, "cond"))),
  each(c("linear", "logit", "probit", "counts", "rate", "ordinal"), \(m) contrasts(m, cond, pairs(em(m, "cond")))),
  each(c("logged", "logit", "probit", "rate"), \(m) means(m, c(cond, response), em(m, "cond", type = "response"))),
  each(c("logit", "rate"), \(m) contrasts(m, c(cond, response), pairs(regrid(em(m, "cond"))))),
  each(c("linear", "counts"), \(m) means(m, c(cond, weights = "proportional"), em(m, "cond", weights = "proportional"))),
  each(c("linear", "empty_cell"), \(m) means(m, c(cond, weights = "cells"), em(m, "cond", weights = "cells"))),
  each(c("none", "tukey", "bonferroni", "sidak", "scheffe", "holm", "fdr"),
       \(how) contrasts("linear", c(cells, adjust = how), pairs(em("linear", ~ cond * group), adjust = how))),
  unname(Map(\(ours, theirs, how) contrasts("curved", list(factors = "period", method = ours),
                                            contrast(em("curved", "period"), theirs, adjust = how)),
             c("reference", "consecutive", "mean"), c("trt.vs.ctrl", "consec", "eff"), c("dunnettx", "sidak", "fdr"))),
  each(c("linear", "probit"), \(m) slopes(m, list(by = "cond"), trend(m, "cond"))),
  each(c("logit", "ordinal", "rate"), \(m) slopes(m, list(), trend(m, "1"))),
  list(
    means("linear", c(cond, by = "group", list(at = list(x = 2, sex = 1))), em("linear", ~ cond | group, at = list(x = 2, sex = 1))),
    means("linear", list(factors = "x"), em("linear", "x", at = list(x = spread(data$x)))),
    means("linear", c(cells, adjust = "sidak"), em("linear", ~ cond * group), adjust = "sidak"),
    means("curved", list(factors = "factor(period)"), em("curved", "period")),
    means("rate", c(cond, response, list(at = list(minutes = 1))), em("rate", "cond", type = "response", offset = 0)),
    means("ordinal", c(cond, response), em("ordinal", "cond", mode = "mean.class")),
    means("empty_cell", cells, em("empty_cell", ~ cond * group)),
    contrasts("empty_cell", cells, pairs(em("empty_cell", ~ cond * group))),
    contrasts("ordinal", c(cond, response), pairs(em("ordinal", "cond", mode = "mean.class"))),
    contrasts("linear", c(cond, by = "group"), pairs(em("linear", ~ cond | group))),
    contrasts("linear", c(cond, method = "reference", reference = "b"), contrast(em("linear", "cond"), "trt.vs.ctrl", ref = 2)),
    contrasts("linear", c(cells, method = "interaction", adjust = "none"), contrast(em("linear", ~ cond * group), interaction = "pairwise")),
    contrasts("linear", c(cond, list(method = list(late = c(-1, 0.5, 0.5), last = list(c = 1, b = -1)))),
              contrast(em("linear", "cond"), list(late = c(-1, 0.5, 0.5), last = c(0, -1, 1)))),
    slopes("curved", list(by = c("x", "group"), at = list(x = c(0, 2))), trend("curved", ~ x * group, at = list(x = c(0, 2)))),
    slopes("moderated", list(by = "minutes"), trend("moderated", "minutes", at = list(minutes = spread(data$minutes)))),
    slopes("logit", c(by = "cond", response), trend("logit", "cond", regrid = "response")),
    slopes("ordinal", c(by = "cond", response), trend("ordinal", "cond", mode = "mean.class")),
    marginal("linear", "slope_contrasts", list(predictor = "x", by = "cond"), pairs(trend("linear", "cond")))
  )
))
probabilities <- as.data.frame(em("ordinal", ~ rating | cond, mode = "prob"))
answers$probabilities <- list(list(estimate = probabilities$prob, se = probabilities$SE))

compared <- function(names, rows = data) {
  table <- suppressWarnings(do.call(anova, unname(lapply(models[names], fit, rows))))
  list(models = names, loglik = table$logLik, aic = table$AIC, statistic = c(table$Chisq, table$LR.stat), p = table$`Pr(>Chisq)`,
       df = c(table$Df, table$df))
}
answers$comparisons <- suppressMessages(list(
  compared(c("intercept", "gappy", "slope"), data[!is.na(data$gappy), ]),
  compared(c("logit_small", "logit")), compared(c("ordinal_small", "ordinal"))
))

answers$explained <- each(c("linear", "curved", "logit", "probit", "counts", "poisson", "ordinal"), function(name) {
  r2 <- r2_nakagawa(fits[[name]])
  shares <- icc(fits[[name]])
  list(model = name, r2_marginal = unname(r2$R2_marginal), r2_conditional = unname(r2$R2_conditional),
       icc = shares$ICC_adjusted, icc_unadjusted = shares$ICC_unadjusted)
})

drawn <- bootMer(as(fits$slope, "lmerMod"), \(m) c(fixef(m), as.data.frame(VarCorr(m))$sdcor), nsim = 4000, seed = 1)$t
answers$bootstrap <- list(list(model = "slope", se = unname(apply(drawn, 2, sd, na.rm = TRUE)),
                               ci_low = unname(apply(drawn, 2, quantile, 0.025, na.rm = TRUE)),
                               ci_high = unname(apply(drawn, 2, quantile, 0.975, na.rm = TRUE))))

json <- function(case) toJSON(case, auto_unbox = TRUE, digits = I(8), na = "null")
versions <- paste(c("lme4", "emmeans", "performance"), sapply(c("lme4", "emmeans", "performance"), \(p) format(packageVersion(p))))
writeLines(c(sprintf('{"made_with": "%s",', toString(versions)), sprintf('"models": %s,', json(models)),
             paste(sprintf('"%s": [\n%s\n]', names(answers), sapply(answers, \(cases) paste(sapply(cases, json), collapse = ",\n"))),
                   collapse = ",\n"), "}"), file.path(folder, "r_answers.json"))
