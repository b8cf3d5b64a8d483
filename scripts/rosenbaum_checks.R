# The values in our tests on the data of Rosenbaum et al. that the paper does not print. Only the authors' files are used.
#   Rscript scripts/rosenbaum_checks.R DATA_FOLDER
suppressMessages(library(lme4))
folder <- commandArgs(TRUE)[1]
read <- function(...) read.csv(file.path(folder, ...))
show <- function(name, value) cat(sprintf("%-52s %s\n", name, paste(signif(value, 7), collapse = "  ")))
z <- function(x) as.numeric(scale(x))

# Experiment 2 at the stored learning rates, with values reset at trial 30 or never.
trials <- merge(subset(read("data_Exp2", "learning_allExps"), !is.na(estimate)), read("data_Exp2", "BestFitModelParameters11272020.csv"))
trials <- trials[order(trials$subj, trials$trialExp), ]
trials$indoor <- grepl("Indoor", trials$imageShown)
replayed <- function(part) {
  value <- numeric(nrow(trials))
  for (rows in split(seq_len(nrow(trials)), paste(trials$subj, trials$indoor, part))) {
    held <- 0.5
    for (row in rows) {
      value[row] <- held
      pe <- trials$reward[row] / 100 - held
      held <- held + pe * if (pe > 0) trials$alphapos[row] else trials$alphaneg[row]
    }
  }
  data.frame(trials[c("subj", "trialExp")], value, estimate = trials$estimate / 100, pe = trials$reward / 100 - value,
             ai = with(trials, (alphapos - alphaneg) / (alphapos + alphaneg)))
}
at_30 <- replayed(trials$trialExp >= 30)
never <- replayed(0)
# People are kept if values correlate positively with their estimates, and the log-likelihood is above 0.
meeting <- function(rows, rule) names(Filter(isTRUE, lapply(split(rows, rows$subj), rule)))
follows <- function(own) cor(own$estimate, own$value) > 0
likely <- meeting(never, function(own) as.numeric(logLik(lm(estimate ~ value, own))) > 0)
published <- intersect(meeting(at_30, follows), likely)
cases <- list("reset at trial 30, as published" = list(at_30, published), "never reset, as published" = list(never, published),
              "never reset, rule reapplied" = list(never, intersect(meeting(never, follows), likely)))

memory <- merge(read("data_Exp2", "memory_allExps")[c("subj", "trialLearnExp", "trialMemory", "hit")], read("data_Exp2", "indDiff_allExps"))
control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e6), tolPwrss = 1e-12, calc.derivs = TRUE)
for (name in names(cases)) {
  rows <- merge(subset(cases[[name]][[1]], subj %in% cases[[name]][[2]]), memory,
                by.x = c("subj", "trialExp"), by.y = c("subj", "trialLearnExp"))
  rows <- transform(rows, ai = z(ai), size = z(abs(pe)), valence = ifelse(pe > 0, 1, -1), test = z(trialMemory))
  fit <- glmer(hit ~ ai * size * valence + test + z(FARate) + (1 + size + valence + test || subj), rows, binomial, control = control)
  show(paste0(name, ": people, two z"), c(ngrps(fit), coef(summary(fit))[c("size", "ai:size:valence"), 3]))
}

# Experiment 1 with correlated slopes, where lme4 stops at a false singular optimum and glmmTMB does not.
rows <- merge(read("data_Exp1", "MemDF.csv")[c("SubjectNumber", "RespOld", "AlphaPos", "AlphaNeg", "AbsRPE", "PositiveRPE", "MemIdx")],
              read("data_Exp1", "widedf.csv")[c("SubjectNumber", "Age", "FA")])
rows <- transform(rows, ai = z((AlphaPos - AlphaNeg) / (AlphaPos + AlphaNeg)), size = z(AbsRPE),
                  valence = 2 * PositiveRPE - 1, test = z(MemIdx), age = z(Age))
for (slopes in c("size * valence + test", "size + test")) {
  formula <- sprintf("RespOld ~ ai * size * valence + test + age + I(age^2) + z(FA) + (1 + %s | SubjectNumber)", slopes)
  fit <- suppressWarnings(glmmTMB::glmmTMB(as.formula(formula), rows, binomial))
  show(paste0("slopes of ", slopes, ": log-likelihood"), -fit$fit$objective)
}
