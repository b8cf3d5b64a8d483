# The values in tests/examples and tests/learning/test_updates.py that the authors' files do not hold as they are.
#   Rscript scripts/examples_reference.R DATA_FOLDER     (it has a folder for each study)
suppressMessages({library(lme4); library(glmmTMB)})
folder <- commandArgs(TRUE)[1]
read <- function(...) read.csv(file.path(folder, ...))
show <- function(name, value) cat(sprintf("%-52s %s\n", name, paste(signif(value, 9), collapse = "  ")))
following <- function(values, ...) ave(values, ..., FUN = function(own) c(own[-1], NA))

# Vaghi et al. (2017). Group 0 has OCD.
trials <- read("vaghi2017", "vortex_trials.csv")
around <- function(angle) abs((angle + 180) %% 360 - 180)
trials$error <- with(trials, around(samples - bucketPosition))
trials$update <- with(trials, around(following(bucketPosition, sub, block) - bucketPosition))
for (last in c("zero", "drop")) {
  rows <- if (last == "zero") transform(trials, update = ifelse(is.na(update), 0, update)) else subset(trials, !is.na(update))
  rows$rate <- with(rows, ifelse(error == 0, update, update / error))
  rows <- subset(rows, error > 0 & rate < ave(rate, group, FUN = function(rates) quantile(rates, 0.99)))
  people <- aggregate(rate ~ sub + group, rows, mean)
  for (pooled in c(TRUE, FALSE)) {
    test <- t.test(rate ~ group, people, var.equal = pooled)
    show(sprintf("vaghi, last trials %s, pooled %s: means, t, df", last, pooled), unlist(test[c("estimate", "statistic", "parameter")]))
  }
}
for (name in c("confidence", "hit")) show(paste("vaghi, mean", name), tapply(trials[[name]], trials$group, mean))

# Bruckner et al. (2020).
trials <- do.call(rbind, lapply(Sys.glob(file.path(folder, "bruckner_lifespan", "behav", "*.tsv")), read.delim))
trials$update <- with(trials, following(b_t, subj_num, sigma) - b_t)
people <- do.call(rbind, lapply(split(trials, trials$subj_num), function(own) with(own, data.frame(
  age = age_group[1], error = mean(abs(mu_t - b_t)[c_t == 0]), perseveration = sum(update == 0, na.rm = TRUE) / nrow(own),
  slope = coef(lm(update ~ I(x_t - b_t)))[[2]]))))
show("bruckner: rows, change points, people by age", c(nrow(trials), sum(trials$c_t), table(people$age)))
for (name in c("error", "perseveration", "slope")) {
  show(paste("bruckner,", name, "medians, H"), c(tapply(people[[name]], people$age, median), kruskal.test(people[[name]], people$age)$statistic))
}

# Rouhani and Niv (2021).
memory <- read("rouhani2021", "exp1_memory.csv")
fits <- list(
  learning_rate1 = lmer(scale(lr) ~ scale(out_absPE) + (1 | subject), read("rouhani2021", "exp1_learning.csv")),
  learning_rate2 = lmer(scale(lr) ~ scale(out_absPE) + (1 | subject), read("rouhani2021", "exp2_learning.csv")),
  confidence1 = lmer(confHit ~ scale(out_absPE) + scale(out_PE) + event + (1 | subject), memory),
  hits1 = glmer(hit ~ scale(out_absPE) + event + (1 | subject), memory, binomial)
)
for (name in names(fits)) {
  show(paste("rouhani,", name, "n, log-likelihood"), c(nobs(fits[[name]]), logLik(fits[[name]])))
  table <- coef(summary(fits[[name]]))
  for (term in rownames(table)[-1]) show(paste(" ", term, "estimate, se"), table[term, 1:2])
}

# Noh et al. (2023), at the authors' parameters. A choice of -1 is a miss, after which no option is the last one.
trials <- read("noh2023", "trials.csv")
people <- read("noh2023", "people.csv")
replay <- function(own) {
  p <- people[people$id == own$id[1], ]
  values <- last <- rep(0, 3)
  loglik <- pe <- rep(NA, nrow(own))
  for (t in seq_len(nrow(own))) {
    chosen <- own$choice[t] + 1
    if (chosen > 0) {
      odds <- p$beta * values + p$beta_c * last
      loglik[t] <- odds[chosen] - log(sum(exp(odds)))
      pe[t] <- own$rwdval[t] - values[chosen]
      values[chosen] <- values[chosen] + p$alpha * pe[t]
    }
    last <- 1:3 == chosen
  }
  data.frame(own[c("id", "probed")], loglik, pe)
}
learning <- subset(trials, trial <= 180)
learning <- na.omit(do.call(rbind, lapply(split(learning, learning$id), replay)))
show("noh: log-likelihood", sum(learning$loglik))
fit <- glmmTMB(choice < 2 ~ pe + abs(pe) + (1 | id), merge(subset(trials, type == 1 & choice >= 0), learning), binomial)
show("noh, memory: n, estimates", c(nobs(fit), fixef(fit)$cond))
