# Fits the job in a folder with JAGS, for hierarchical_cases.py. Needs the packages rjags and jsonlite.
suppressMessages(library(rjags))
folder <- commandArgs(TRUE)[1]
job <- jsonlite::fromJSON(file.path(folder, "job.json"))

models <- list(
  choice = "model {
    for (j in 1:4) {
      mean[j] ~ dunif(0, 1)
      log_precision[j] ~ dunif(log(2), log(600))
      a[j] <- mean[j] * exp(log_precision[j])
      b[j] <- (1 - mean[j]) * exp(log_precision[j])
    }
    for (i in 1:people) {
      for (j in 1:4) { own[i, j] ~ dbeta(a[j], b[j]) }
      for (t in 1:trials) { beta[i, t] <- own[i, 3] * pow(t / 10, 4 * own[i, 4] - 2) }
      for (k in 1:blocks) {
        for (option in 1:2) { value[i, k, 1, option] <- 50 }
        for (t in 1:trials) {
          second[i, k, t] ~ dbern(ilogit(beta[i, t] * (value[i, k, t, 2] - value[i, k, t, 1])))
        }
        for (t in 1:(trials - 1)) {
          pe[i, k, t] <- outcome[i, k, t] - value[i, k, t, response[i, k, t]]
          value[i, k, t + 1, response[i, k, t]] <- value[i, k, t, response[i, k, t]] +
            ifelse(pe[i, k, t] > 0, own[i, 1], own[i, 2]) * pe[i, k, t]
          value[i, k, t + 1, 3 - response[i, k, t]] <- value[i, k, t, 3 - response[i, k, t]]
        }
      }
    }
  }",
  estimation = "model {
    for (j in 1:3) {
      depth[j] ~ dexp(1)
      scale[j] <- 1000 * exp(-depth[j])  # uniform from 0 to 1000
    }
    for (i in 1:people) {
      own[i, 1] ~ dt(0, pow(scale[1], -2), 1) T(0, )
      own[i, 3] ~ dt(0, pow(scale[3], -2), 1) T(0, )
      # The same half-Cauchy on the log scale, by the zeros trick. The data leave this parameter its long tail, which
      # JAGS seldom reaches on the plain scale: its 90th percentile there is the 80th by quadrature.
      log_initial[i] ~ dunif(-30, 30)
      zero[i] ~ dpois(log(2 * cosh(log_initial[i] - log(scale[2]))))
      own[i, 2] <- exp(log_initial[i])
      variance[i, 1] <- own[i, 2]
      for (t in 1:(trials - 1)) {
        gain[i, t] <- variance[i, t] / (variance[i, t] + 1)
        variance[i, t + 1] <- (1 - gain[i, t]) * variance[i, t] + own[i, 1]
      }
      for (k in 1:blocks) {
        value[i, k, 1] <- first[i, k]
        for (t in 2:trials) {
          value[i, k, t] <- value[i, k, t - 1] + gain[i, t - 1] * (outcome[i, k, t - 1] - value[i, k, t - 1])
          response[i, k, t] ~ dnorm(value[i, k, t], 1 / own[i, 3])
        }
      }
    }
  }"
)

size <- dim(job$response)
data <- list(people = size[1], blocks = size[2], trials = size[3], response = job$response, outcome = job$outcome)
if (job$case == "choice") {
  data$second <- job$response - 1
  watched <- c("mean", "log_precision")
  start <- list(mean = c(0.5, 0.5, 0.2, 0.5), own = matrix(c(0.5, 0.5, 0.1, 0.5), size[1], 4, byrow = TRUE))
} else {
  data$first <- job$response[, , 1]
  data$zero <- rep(0, size[1])
  watched <- "scale"
  start <- list(depth = c(7, 5, 5), own = matrix(c(1, NA, 10), size[1], 3, byrow = TRUE))
}
starts <- lapply(seq_len(job$chains), function(chain) c(start, .RNG.name = "base::Mersenne-Twister", .RNG.seed = chain))

cpu <- function(work) sum(system.time(work)[1:2])
load.module("dic", quiet = TRUE)
warmup <- cpu(model <- jags.model(textConnection(models[[job$case]]), data, starts, job$chains, job$warmup, quiet = TRUE))
sampling <- cpu(draws <- coda.samples(model, c(watched, "own", "deviance"), job$iterations, progress.bar = "none"))
writeBin(unlist(lapply(draws, as.vector)), file.path(folder, "draws.bin"))
facts <- list(names = coda::varnames(draws), version = as.character(jags.version()), warmup = warmup, sampling = sampling)
jsonlite::write_json(facts, file.path(folder, "facts.json"), auto_unbox = TRUE)
