# Simulates the cases of tests/classical and stores R's answers beside them.
# From the repository root: Rscript scripts/classical_reference.R
source("scripts/two_lines_peer.R")
folder <- "tests/classical"
set.seed(20)

n <- 70
d <- data.frame(age = sample(8:27, n, TRUE), sex = sample(c("f", "M"), n, TRUE), site = sample(c("a", "b", "c"), n, TRUE))
d$iq <- round(rnorm(n) + d$age / 10, 4)
d$before <- round(rnorm(n, sd = 1 + (d$sex == "M")) + (d$age - 17)^2 / 40 + (d$site == "b"), 4)
d$after <- round(d$before / 2 + d$iq / 2 + rnorm(n), 4)
d$rating <- pmin(7, pmax(1, round(d$before + 3)))
d$twice <- 2 * d$age
d$iq[c(30, 41)] <- NA
write.csv(d, file.path(folder, "people.csv"), row.names = FALSE, na = "")

limits <- function(cdf, range) sapply(c(0.975, 0.025), function(p) {
  if (cdf(range[1]) < p) 0 else uniroot(function(ncp) cdf(ncp) - p, range, tol = 1e-12)$root
})

regression <- function(formula) {
  fit <- lm(as.formula(formula), d)
  s <- summary(fit)
  a <- head(anova(fit), -1)
  df <- fit$df.residual
  f2_ci <- mapply(function(f, df1) limits(function(ncp) pf(f, df1, df, ncp), c(0, 500)) / df, a$`F value`, a$Df)
  # On all rows, since R would standardise a scale() inside I() afresh over the new ones.
  predicted <- suppressWarnings(predict(fit, d, se.fit = TRUE, interval = "confidence"))
  list(
    formula = formula, term = names(coef(fit)), estimate = coef(s)[, 1], se = coef(s)[, 2], statistic = coef(s)[, 3],
    p = coef(s)[, 4], ci_low = na.omit(confint(fit))[, 1], ci_high = na.omit(confint(fit))[, 2],
    hc3 = sqrt(diag(vcovHC(fit, "HC3"))),
    sequential = list(
      statistic = a$`F value`, df1 = a$Df, p = a$`Pr(>F)`, f2_ci_low = f2_ci[1, ], f2_ci_high = f2_ci[2, ],
      f2 = effectsize::cohens_f_squared(fit, verbose = FALSE, ci = NULL)[[2]]
    ),
    summary = list(
      r2 = s$r.squared, adjusted_r2 = s$adj.r.squared, sigma = s$sigma, f = s$fstatistic[[1]],
      aic = AIC(fit), bic = BIC(fit), n = nobs(fit)
    ),
    predicted = list(
      estimate = predicted$fit[1:4, 1], se = predicted$se.fit[1:4],
      ci_low = predicted$fit[1:4, 2], ci_high = predicted$fit[1:4, 3]
    )
  )
}

# Each case names the Python call: the function, its arguments, and how many of the first rows it gets.
case <- function(call, arguments, expected, rows = n) list(call = call, arguments = arguments, rows = rows, expected = expected)
tested <- function(test) list(statistic = test$statistic[[1]], p = test$p.value)
with_interval <- function(test) {
  c(tested(test), df = test$parameter[[1]], ci_low = test$conf.int[1], ci_high = test$conf.int[2])
}
t_case <- function(arguments, test, effect) {
  t <- test$statistic[[1]]
  ncp <- limits(function(ncp) suppressWarnings(pt(t, test$parameter, ncp)), t + c(-5, 5))
  ci <- ncp * effect$Cohens_d / t
  # effectsize finds the same limits with a coarser search.
  stopifnot(abs(ci - c(effect$CI_low, effect$CI_high)) < 1e-3)
  case("t_test", arguments, c(with_interval(test), d = effect$Cohens_d, d_ci_low = ci[1], d_ci_high = ci[2]))
}
cohens_d <- function(...) effectsize::cohens_d(..., verbose = FALSE)
wilcox <- function(...) tested(suppressWarnings(wilcox.test(...)))
pair <- c("before", "after")
f <- d$before[d$sex == "f"]
m <- d$before[d$sex == "M"]
whole <- na.omit(d)
spearman <- function(rows, x, y) {
  test <- suppressWarnings(cor.test(d[1:rows, x], d[1:rows, y], method = "spearman"))
  case("correlation", list(x = x, y = y, method = "spearman"), list(estimate = test$estimate[[1]], p = test$p.value), rows)
}
partial <- function(method, covariates, z) {
  test <- ppcor::pcor.test(whole$before, whole$after, z, method)
  case("correlation", list(x = "before", y = "after", method = method, covariates = covariates),
       list(estimate = test$estimate, statistic = test$statistic, p = test$p.value))
}
r <- cor(whole[c("after", "before", "iq")])
williams <- psych::r.test(nrow(whole), r12 = r[1, 2], r13 = r[1, 3], r23 = r[2, 3])
kruskal <- kruskal.test(rating ~ site, d)

tests <- list(
  t_case(list(columns = "before", mu = 1.5), t.test(d$before, mu = 1.5), cohens_d(d$before, mu = 1.5)),
  t_case(list(columns = pair), t.test(d$before, d$after, paired = TRUE), cohens_d(d$before, d$after, paired = TRUE)),
  t_case(list(columns = "before", group = "sex"), t.test(f, m), cohens_d(f, m, pooled_sd = FALSE)),
  t_case(list(columns = "before", group = "sex", levels = c("M", "f"), equal_variances = TRUE, mu = -1),
         t.test(m, f, var.equal = TRUE, mu = -1), cohens_d(m, f, mu = -1)),
  case("signed_rank_test", list(columns = pair), wilcox(d$before, d$after, paired = TRUE)),
  case("signed_rank_test", list(columns = pair), wilcox(d$before[1:49], d$after[1:49], paired = TRUE), 49),
  case("signed_rank_test", list(columns = "rating", mu = 4), wilcox(d$rating[1:20], mu = 4), 20),
  case("rank_test", list(columns = "before", group = "sex"), wilcox(f, m)),
  case("rank_test", list(columns = "rating", group = "sex"), wilcox(d$rating[d$sex == "f"], d$rating[d$sex == "M"])),
  case("rank_test", list(columns = "rating", group = "site"), c(tested(kruskal), df = kruskal$parameter[[1]])),
  case("correlation", list(x = "iq", y = "after"), with_interval(cor.test(d$iq, d$after))),
  spearman(8, "before", "after"), spearman(12, "before", "after"), spearman(70, "before", "iq"), spearman(70, "rating", "age"),
  partial("pearson", c("iq", "site"), cbind(whole$iq, whole$site == "b", whole$site == "c")),
  partial("spearman", c("iq", "age"), whole[c("iq", "age")]),
  case("compare_correlations", list(x = "after", y = c("before", "iq")), list(statistic = williams$t, p = williams$p))
)

nested <- c("before ~ age", "before ~ age + I(age^2)", "before ~ poly(age, 2) + site + iq")
comparison <- do.call(anova, lapply(nested, lm, data = whole))[-1, ]
described <- aggregate(iq ~ site, d, function(v) c(n = length(v), mean = mean(v), sd = sd(v), median = median(v)))

answers <- list(
  made_with = sapply(c("base", "mgcv", "sandwich", "effectsize", "psych", "ppcor"), function(p) format(packageVersion(p)), simplify = FALSE),
  regressions = lapply(c(
    "before ~ scale(age) + I(scale(age)^2)", "after ~ iq * site + sex", "before ~ age + twice + iq",
    "after ~ 0 + sex + before", "log(rating) ~ poly(age, 2) + iq", "after ~ iq + age + offset(before)"
  ), regression),
  nested = list(formulas = nested, statistic = comparison$F, df1 = comparison$Df, p = comparison$`Pr(>F)`),
  described = as.list(as.data.frame(described$iq)),
  tests = tests,
  two_lines = lapply(1:15, two_lines_case, n = 81)
)
jsonlite::write_json(answers, file.path(folder, "expected.json"), auto_unbox = TRUE, digits = I(12))
