# R's values for the printed numbers of Rosenbaum et al. that the public data do not give. They are the `expected` and
# `monte_carlo_error` columns of published.csv. Only the authors' files are used, their parameters included.
#   Rscript scripts/rosenbaum_expected.R DATA_FOLDER
suppressMessages({library(lmerTest); library(sandwich)})
folder <- commandArgs(TRUE)[1]
read <- function(...) read.csv(file.path(folder, ...))
show <- function(name, value) cat(sprintf("%-52s %s\n", name, paste(signif(value, 6), collapse = "  ")))
z <- function(x) as.numeric(scale(x))

wide <- merge(read("data_Exp1", "widedf.csv"), read("data_Exp1", "BestFitParams.csv"))
wide$age <- z(wide$Age)
show("equal-EV risk, linear age: interval", confint(lm(MeanRiskOverallEqEV ~ age + I(age^2), wide))["age", ])
show("alpha-, quadratic age: interval", confint(lm(TDRS_AlphaNeg ~ age + I(age^2), wide))[3, ])
show("false alarms by age: t", coef(summary(lm(FA ~ age, wide)))["age", 3])
show("d prime by age: t", coef(summary(lm(dPrime ~ age, wide)))["age", 3])
free <- table(subset(read("data_Exp1", "MemDF.csv"), TrialType != 2)$SubjectNumber)[as.character(wide$SubjectNumber)]
wide$TD_BIC <- wide$TD_AIC - 4 + 2 * log(as.numeric(free))
show("TD model's BIC by age in years, quadratic fit: p", coef(summary(lm(TD_BIC ~ Age + I(Age^2), wide)))[2:3, 4])
risk <- wide$MeanRiskOverallEqEV - 0.5
show("risk against 0.5: t, d", c(t.test(risk)$statistic, mean(risk) / sd(risk)))
set.seed(1)
limits <- replicate(200, quantile(replicate(1000, {x <- sample(risk, replace = TRUE); -mean(x) / sd(x)}), c(0.025, 0.975)))
show("its unsigned interval, 1,000 resamples: mean, 3 SD", c(rowMeans(limits), 3 * apply(limits, 1, sd)))
first_line <- function(y, at) {
  m <- lm(y ~ pmin(wide$Age - at, 0) + pmax(wide$Age - at, 0) + I(wide$Age > at))
  c(coef(m)[2], coef(m)[2] / sqrt(vcovHC(m, "HC3")[2, 2]))
}
show("AI, first line to age 17: slope, z", first_line(wide$TDRS_AsymmIdx, 17))
show("unequal-EV risk, first line to age 17: slope, z", first_line(wide$MeanRiskOverallUnEqEV, 17))

trials <- merge(read("data_Exp1", "MemDF.csv"), wide[c("SubjectNumber", "age")])
trials$trial <- z(trials$TrialNum)
rt <- lmer(log(RT) ~ trial * age + (1 + trial | SubjectNumber), subset(trials, RT > 0.2))
show("response time, trial x age: df, t, p", coef(summary(rt))["trial:age", 3:5])
show("  rows less 8, and p on those df", c(nobs(rt) - 8, 2 * pt(-abs(coef(summary(rt))["trial:age", 4]), nobs(rt) - 8)))

simulated <- sapply(c("PPC_RSTD.csv", "PPC_Util.csv"), function(file) {
  saved <- read("data_Exp1", file)
  saved$MeanRiskOverallEqEV_sim[match(wide$SubjectNumber, saved$SubjectNumber)]
})
r <- cor(cbind(wide$MeanRiskOverallEqEV, simulated))
n <- nrow(wide)
williams <- (r[1, 2] - r[1, 3]) * sqrt((n - 1) * (1 + r[2, 3]) /
  (2 * det(r) * (n - 1) / (n - 3) + mean(r[1, 2:3])^2 * (1 - r[2, 3])^3))
show("Williams's test: df, t, p", c(n - 3, williams, 2 * pt(-abs(williams), n - 3)))

recovery <- read("data_Exp1", "ModelRecov_RSTD.csv")
ai <- with(recovery, (RealAlphaPos - RealAlphaNeg) / (RealAlphaPos + RealAlphaNeg))
quartile <- ceiling(4 * rank(ai, ties.method = "first") / length(ai))
show("AI quartiles: lowest", tapply(ai, quartile, min))
show("AI quartiles: highest", tapply(ai, quartile, max))
gains <- sapply(split(recovery, quartile), function(part) sapply(c("AlphaPos", "AlphaNeg", "Beta"), function(name) {
  recovered <- function(rows) cor(rows[[paste0("Real", name)]], rows[[paste0("Rec", name)]])
  recovered(subset(part, RealBeta > 2)) - recovered(part)
}))
show("gain in r for learning rates: mean, range", c(mean(gains[1:2, ]), range(gains[1:2, ])))
show("gain in r with beta too: mean, median", c(mean(gains), median(gains)))

errors <- read("data_Exp2", "TrialByTrialRPEs_11272020.csv")
people <- merge(read("data_Exp2", "indDiff_allExps"), read("data_Exp2", "BestFitModelParameters11272020.csv"))
people$r <- sapply(split(errors, errors$subj), function(rows) cor(rows$estimate, rows$modval))[people$subj]
people$fa <- z(people$FARate)
memory <- read("data_Exp2", "memory_allExps")[c("subj", "trialLearnExp", "trialMemory", "hit")]
memory <- merge(merge(errors, memory, by.x = c("subj", "trialExp"), by.y = c("subj", "trialLearnExp")),
                people[c("subj", "FARate", "fa", "r", "nloglik")])
coded <- function(rows) transform(rows, ai = z(AsymmIdx), size = z(AbsRPE), valence = 2 * PositiveRPE - 1, test = z(trialMemory))
models <- list(
  retained = list(hit ~ ai * size * valence + test + z(FARate) + (1 + size + valence + test || subj),
                  coded(subset(memory, r > 0 & nloglik < 0))),
  all = list(hit ~ ai * size * valence + test + fa + (1 + size + test || subj), coded(memory))
)
trials$correct <- with(trials, ifelse(TrialType == 3, UnshuffledResp == ifelse(FullTrialType == 10, 1, 2), NA))
utility <- merge(read("data_Exp1", "MemDF_Util.csv"), wide[c("SubjectNumber", "age", "FA")])
utility <- transform(utility, ai = z(Rho_Util), size = z(AbsRPE), valence = 2 * PositiveRPE - 1, test = z(MemIdx))
models$accuracy <- list(correct ~ trial * age + (1 + trial | SubjectNumber), trials)
models$utility <- list(RespOld ~ ai * size * valence + test + age + I(age^2) + z(FA) + (1 + test || SubjectNumber), utility)
for (name in names(models)) for (tolerance in c(1e-7, 1e-12)) {
  control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e6), tolPwrss = tolerance, calc.derivs = TRUE)
  table <- coef(summary(glmer(models[[name]][[1]], models[[name]][[2]], binomial, control = control)))
  for (term in intersect(c("trial", "age", "size", "ai:valence", "ai:size:valence"), rownames(table))) {
    limits <- exp(table[term, 1] + qnorm(c(0.025, 0.975)) * table[term, 2])
    show(sprintf("%s, %g, %s: z, p, limits", name, tolerance, term), c(table[term, 3:4], limits))
  }
}
exact <- glmmTMB::glmmTMB(models$utility[[1]], utility, family = binomial)
show("utility by glmmTMB: log-likelihood, z, p", c(logLik(exact), coef(summary(exact))$cond["ai:size:valence", 3:4]))

# Participant 38's FourLR fit, searched again. Parameters: alpha+ and alpha- when free, the same when forced, beta.
machines <- read.csv(file.path(folder, "data_Exp1", "MachineEVs.csv"), fileEncoding = "UTF-8-BOM")
own <- subset(trials, SubjectNumber == 38)
own <- own[order(own$TrialNum), ]
offers <- as.matrix(machines[own$FullTrialType, c("M1", "M2")])
chosen <- match(offers[cbind(seq_len(nrow(own)), own$UnshuffledResp)], LETTERS)
other <- match(offers[cbind(seq_len(nrow(own)), 3 - own$UnshuffledResp)], LETTERS)
outcome <- own$Outcome
log_posterior <- function(p) {
  q <- rep(0.5, 5)
  total <- sum(dbeta(p[1:4], 2, 2, log = TRUE)) + dgamma(p[5], 2, scale = 3, log = TRUE)
  for (t in seq_along(chosen)) {
    forced <- chosen[t] == other[t]
    if (!forced) total <- total + plogis(p[5] * (q[chosen[t]] - q[other[t]]), log.p = TRUE)
    pe <- outcome[t] - q[chosen[t]]
    q[chosen[t]] <- q[chosen[t]] + p[1 + (pe <= 0) + 2 * forced] * pe
  }
  total
}
columns <- paste0("FourLR_", c("AlphaPos", "AlphaNeg", "AlphaPos2", "AlphaNeg2", "Beta"))
searches <- replicate(20, simplify = FALSE, optim(c(runif(4, 0.05, 0.95), runif(1, 1, 10)), log_posterior,
  method = "L-BFGS-B", lower = 1e-3, upper = c(rep(0.999, 4), 30), control = list(fnscale = -1, factr = 1e3)))
best <- searches[[which.max(sapply(searches, `[[`, "value"))]]
show("participant 38: stored and best log posterior", c(log_posterior(unlist(wide[wide$SubjectNumber == 38, columns])), best$value))
for (fits in c("stored", "best")) {
  if (fits == "best") wide[wide$SubjectNumber == 38, columns] <- best$par
  rates <- wide[columns]
  index <- function(positive, negative) (positive - negative) / (positive + negative)
  tests <- list(alpha_neg = rates[[2]] - rates[[4]], ai = index(rates[[1]], rates[[2]]) - index(rates[[3]], rates[[4]]))
  for (name in names(tests)) {
    show(sprintf("%s fit, free against forced %s: V, p", fits, name), unlist(wilcox.test(tests[[name]], exact = FALSE)[c("statistic", "p.value")]))
  }
}
