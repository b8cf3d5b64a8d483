# Simulates tests/classical/trials.csv, and stores R's answers for the analyses of trial rows beside it.
# From the repository root: Rscript scripts/trial_rows_reference.R
folder <- "tests/classical"
set.seed(31)

id <- rep(1:14, sample(48:72, 14, TRUE))
n <- length(id)
own <- function(sd = 1) rnorm(14, sd = sd)[id]
d <- data.frame(
  id, arm = c("a", "b", "c")[1 + (id > 3) + (id > 7)], time = sample(c("t1", "t2", "t3"), n, TRUE),
  old = rbinom(n, 1, 0.5), x = round(rnorm(n) + own(0.5), 3), hours = sample(1:3, n, TRUE)
)
d$y <- round(own() + (0.3 + own(0.3)) * d$x + (d$time == "t3") * (0.5 + own()) + (d$arm == "b") * (d$time == "t2") + rnorm(n), 3)
d$rating <- findInterval(rnorm(n, d$old * (1 + own(0.2)), 1 + d$old / 4), c(-0.2, 0.5, 1.1)) + 1
d$hit <- rbinom(n, 1, plogis(own(0.7) + d$x / 2 + (d$time == "t2") / 2))
d$count <- rnbinom(n, mu = d$hours * exp(d$x / 4 + (d$time == "t3") / 3), size = 3)
write.csv(d, file.path(folder, "trials.csv"), row.names = FALSE)
factors <- transform(d, id = factor(id), old = factor(old))

# CR2 and Hotelling's approximation, written out with full matrices as in Pustejovsky and Tipton (2018).
hotelling <- function(x, residuals, columns) {
  bread <- solve(crossprod(x))
  rest <- diag(n) - x %*% bread %*% t(x)
  pick <- solve(t(chol(bread[columns, columns, drop = FALSE])), bread[columns, , drop = FALSE])
  weights <- lapply(split(1:n, id), function(rows) {
    e <- eigen(rest[rows, rows], symmetric = TRUE)
    rest[, rows] %*% e$vectors %*% (t(e$vectors) / sqrt(e$values)) %*% x[rows, ] %*% t(pick)
  })
  spread <- sum(sapply(weights, function(g) sapply(weights, function(h) {
    m <- crossprod(g, h)
    sum(m * t(m)) + sum(diag(m))^2
  })))
  q <- length(columns)
  eta <- q * (q + 1) / spread
  list(df = eta - q + 1, shrink = (eta - q + 1) / (eta * q))
}
clustered <- function(fit, last) {
  x <- model.matrix(fit)
  v <- sandwich::vcovCL(fit, cluster = id, type = "HC2")
  joint <- hotelling(x, resid(fit), last)
  list(
    estimate = coef(fit), se = sqrt(diag(v)), df = sapply(seq_len(ncol(x)), function(j) hotelling(x, resid(fit), j)$df),
    f = drop(coef(fit)[last] %*% solve(v[last, last], coef(fit)[last])) * joint$shrink, df2 = joint$df
  )
}

jackknife <- function(statistic) {
  left <- sapply(1:14, function(person) statistic(d[id != person, ]))
  list(estimate = statistic(d), se = sqrt(13 * mean((left - mean(left))^2)))
}
partial_z <- function(rows) atanh(cor(resid(lm(x ~ time, rows)), resid(lm(y ~ time, rows))))

anova_case <- function(within, between = NULL) {
  fit <- suppressWarnings(afex::aov_ez("id", "y", factors, between, within, fun_aggregate = mean))
  tables <- lapply(c(greenhouse_geisser = "GG", huynh_feldt = "HF", none = "none"), function(correction) {
    a <- suppressWarnings(anova(fit, correction = correction, es = c("ges", "pes")))
    list(statistic = a$F, df1 = a$`num Df`, df2 = a$`den Df`, p = a$`Pr(>F)`, partial_eta2 = a$pes, generalised_eta2 = a$ges)
  })
  list(within = within, between = between, tables = tables, mauchly = suppressWarnings(summary(fit))$sphericity.tests[, 2])
}
icc <- psych::ICC(tapply(d$y, d[c("id", "time")], mean), lmer = FALSE)$results

some <- head(d, 40)
bf <- function(test) BayesFactor::extractBF(test)$bf
bayes <- list(
  one = bf(BayesFactor::ttestBF(some$x, mu = 0.2)), paired = bf(BayesFactor::ttestBF(some$x, some$y, paired = TRUE, rscale = 1)),
  groups = bf(BayesFactor::ttestBF(some$y[some$old == 0], some$y[some$old == 1])),
  strong = bf(BayesFactor::ttestBF(d$rating[1:60], mu = 1)),
  correlation = bf(BayesFactor::correlationBF(some$x, some$y)), large = bf(BayesFactor::correlationBF(d$x, d$y, rscale = 1))
)

memory <- lapply(split(d, id), function(rows) {
  whole <- all(table(rows$old, rows$rating) > 0)
  fit <- if (whole) coef(ordinal::clm(ordered(rating) ~ old, ~old, data = rows, link = "probit")) else rep(NA, 5)
  c(auc = pROC::auc(rows$old, rows$rating, direction = "<", quiet = TRUE)[[1]], mu = fit[[4]], sigma = exp(fit[[5]]))
})

generalised <- function(fit) {
  means <- as.data.frame(emmeans::emmeans(fit, "time", offset = 0))
  list(estimate = coef(fit), se = sqrt(diag(vcov(fit))), loglik = logLik(fit)[[1]], means = means$emmean, means_se = means$SE)
}
exact <- glm.control(epsilon = 1e-13)
counts <- count ~ x + time + offset(log(hours))

answers <- list(
  made_with = sapply(c("base", "afex", "BayesFactor", "emmeans", "ordinal", "pROC", "psych", "sandwich"), function(p) format(packageVersion(p)), simplify = FALSE),
  clustered = clustered(lm(y ~ x + arm, d), 3:4),
  partial = jackknife(partial_z),
  difference = jackknife(function(rows) cor(rows$y, rows$x) - cor(rows$y, rows$count)),
  anovas = list(anova_case("time"), anova_case(c("time", "old")), anova_case("time", "arm")),
  icc = list(estimate = icc$ICC, statistic = icc$F, p = icc$p, ci_low = icc$`lower bound`, ci_high = icc$`upper bound`),
  bayes = bayes,
  memory = as.list(as.data.frame(do.call(rbind, memory))),
  binomial = generalised(glm(hit ~ x + time, binomial, d, control = exact)),
  probit = generalised(glm(hit ~ x + time, binomial("probit"), d, control = exact)),
  poisson = generalised(glm(counts, poisson, d, control = exact)),
  quasipoisson = generalised(glm(counts, quasipoisson, d, control = exact)),
  ordinal = generalised(ordinal::clm(ordered(rating) ~ old + time, data = d)),
  gaussian = generalised(lm(y ~ x * time, d))
)
jsonlite::write_json(answers, file.path(folder, "trials.json"), auto_unbox = TRUE, digits = I(12), null = "null", na = "null")
