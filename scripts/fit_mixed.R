# Fit mixed models with R's packages: Rscript fit_mixed.R CASES.json ANSWERS.json tight|default|plain
# A case has name, data (a CSV file beside CASES.json), formula, family, and optionally link, reml, quadrature, ar1,
# and where (the value that a column must have).
# "tight" converges as far as R can, for comparing answers. "default" uses the papers' settings, for timing.
# "plain" calls lme4 once as it comes, without lmerTest's df, and gives the peak memory where Linux tells it.
args <- commandArgs(TRUE)
plain <- args[3] == "plain"
suppressMessages({library(lme4); library(jsonlite)})
if (!plain) suppressMessages({library(lmerTest); library(nlme); library(ordinal)})
tight <- args[3] == "tight"
setting <- function(case, name, default) if (is.null(case[[name]])) default else case[[name]]

spreads <- function(covariances) {
  unname(Map(function(v, group) list(group = sub("\\.[0-9]+$", "", group), terms = I(rownames(v)),
                                     sd = I(sqrt(diag(v))), covariance = unclass(v)[, , drop = FALSE]),
             covariances, names(covariances)))
}
answer <- function(m, table, covariances, ...) {
  list(terms = I(rownames(table)), estimate = I(table[, 1]), se = I(table[, 2]), loglik = as.numeric(logLik(m)),
       aic = AIC(m), n = nobs(m), random = spreads(covariances), ...)
}
by_level <- function(m, case) {
  if (!isTRUE(case$in_full)) return(NULL)
  # Henderson's equations, because predict(se.fit = TRUE) of lme4 2.0 departs from them when there are several groups.
  random <- as.matrix(getME(m, "Z") %*% getME(m, "Lambda"))
  both <- cbind(random, getME(m, "X"))
  weight <- if (isGLMM(m)) weights(m, "working") else 1
  errors <- sigma(m)^2 * solve(crossprod(both * sqrt(weight)) + diag(1 * (seq_len(ncol(both)) <= ncol(random))))
  list(effects = as.data.frame(ranef(m)), fitted = unname(fitted(m)), pearson = unname(residuals(m, "pearson")),
       link = unname(predict(m)), link_se = unname(sqrt(rowSums(both %*% errors * both))))
}

# lme4's parameters for `case$start`, which gives each group's covariance (over the residual variance) by name.
start_theta <- function(case, data) {
  terms <- lme4::glFormula(as.formula(case$formula), transform(data, y = 0), binomial)$reTrms$cnms
  unlist(Map(function(names, group) {
    given <- case$start$random[[group]]
    at <- match(names, unlist(given$terms))
    v <- matrix(unlist(given$covariance), length(given$terms))[at, at, drop = FALSE]
    t(chol(v + diag(1e-12, nrow(v))))[lower.tri(v, diag = TRUE)]
  }, terms, names(terms)), use.names = FALSE)
}
# For a singular fit, lme4's standard errors take the variances as known. These use the full Hessian.
full_se <- function(m, deviance) {
  theta <- getME(m, "theta")
  at <- c(theta, fixef(m))
  hessian <- numDeriv::hessian(function(step) deviance(at + step), 0 * at, method.args = list(eps = 1e-2, r = 2))
  I(sqrt(diag(MASS::ginv(hessian / 2, tol = 1e-7)))[-seq_along(theta)])
}

fit_linear <- function(case, data) {
  m <- do.call(lmer, list(as.formula(case$formula), data, REML = setting(case, "reml", TRUE),
                          control = lmerControl("bobyqa"), start = if (!is.null(case$start)) start_theta(case, data)))
  table <- coef(summary(m))
  answer(m, table, VarCorr(m), sigma = sigma(m), df = I(table[, "df"]), singular = isSingular(m),
         rows = by_level(m, case))
}
fit_generalised <- function(case, data) {
  family <- if (case$family == "poisson") poisson() else binomial(setting(case, "link", "logit"))
  control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e6), tolPwrss = if (tight) 1e-12 else 1e-7,
                          calc.derivs = if (tight) TRUE)
  arguments <- list(as.formula(case$formula), data, family, control = control, nAGQ = setting(case, "quadrature", 1))
  deviance <- if (isTRUE(case$full_hessian)) do.call(lme4::glmer, c(arguments, devFunOnly = TRUE))
  if (!is.null(case$start)) {
    arguments$start <- list(theta = start_theta(case, data), fixef = unlist(case$start$fixed))
    arguments$control$nAGQ0initStep <- FALSE
  }
  m <- do.call(lme4::glmer, arguments)
  result <- answer(m, coef(summary(m)), VarCorr(m), singular = isSingular(m), rows = by_level(m, case))
  if (!is.null(deviance)) result$se <- full_se(m, deviance)
  result
}
# nlme takes the formula's one random term apart from the rest.
fit_ar1 <- function(case, data) {
  parts <- regmatches(case$formula, regexec("(.*) \\+ \\(([^|]*) (\\|+) (.*)\\)", case$formula))[[1]]
  structure <- if (parts[4] == "||") pdDiag else pdLogChol
  series <- paste("~", case$ar1$time, "|", paste(case$ar1$group, collapse = "/"))
  random <- setNames(list(structure(as.formula(paste("~", parts[3])))), parts[5])
  control <- if (tight) lmeControl(msMaxIter = 500, returnObject = TRUE) else list()
  m <- do.call(lme, list(as.formula(parts[2]), data, random, corAR1(form = as.formula(series)), na.action = na.omit,
                         method = if (setting(case, "reml", TRUE)) "REML" else "ML", control = control))
  covariance <- as.matrix(m$modelStruct$reStruct[[1]]) * m$sigma^2
  # Unlike lme4, summary() would scale the standard errors of an ML fit by sqrt(n / (n - p)).
  answer(m, coef(summary(m, adjustSigma = FALSE)), setNames(list(covariance), parts[5]),
         sigma = m$sigma, phi = unname(coef(m$modelStruct$corStruct, unconstrained = FALSE)))
}
fit_ordinal <- function(case, data) {
  formula <- as.formula(case$formula)
  data[[all.vars(formula)[1]]] <- ordered(data[[all.vars(formula)[1]]])
  for (bar in reformulas::findbars(formula)) for (name in all.vars(bar[[3]])) data[[name]] <- factor(data[[name]])
  m <- do.call(clmm, list(formula, data = data, link = setting(case, "link", "logit"),
                          nAGQ = setting(case, "quadrature", 1)))
  answer(m, coef(summary(m)), ordinal::VarCorr(m))
}
fit_plain <- function(case, data) {
  formula <- as.formula(case$formula)
  m <- if (case$family == "gaussian") lmer(formula, data) else glmer(formula, data, case$family)
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM"
  answer(m, coef(summary(m)), VarCorr(m), peak = as.numeric(gsub("\\D", "", grep("VmHWM", status, value = TRUE))) * 1024)
}

answers <- list()
for (case in fromJSON(args[1], simplifyVector = FALSE)) {
  data <- read.csv(file.path(dirname(args[1]), case$data))
  for (column in names(case$where)) data <- data[data[[column]] == case$where[[column]], ]
  fit <- switch(case$family, gaussian = if (is.null(case$ar1)) fit_linear else fit_ar1, ordinal = fit_ordinal,
                fit_generalised)
  if (plain) fit <- fit_plain
  # The first fit also loads code, so a quick one is timed again.
  seconds <- c()
  while (length(seconds) == 0 || (args[3] == "default" && length(seconds) < 3 && sum(seconds) < 3)) {
    warned <- character()
    time <- system.time(result <- tryCatch(
      withCallingHandlers(suppressMessages(fit(case, data)), warning = function(w) {
        warned <<- c(warned, conditionMessage(w))
        invokeRestart("muffleWarning")
      }), error = function(e) list(error = conditionMessage(e))))
    seconds <- c(seconds, time[["user.self"]] + time[["sys.self"]])
  }
  answers[[case$name]] <- c(Filter(Negate(is.null), result), list(warnings = I(unique(warned))),
                            if (!tight) list(seconds = min(seconds)))
}
write_json(answers, args[2], auto_unbox = TRUE, digits = I(9), na = "null")
