# R's model matrices and expression values for a simulated table. Run from the repository's root:
#   Rscript scripts/reference_formulas.R
# A matrix is stored as its column names and the sums of its columns under random weights.
suppressMessages({library(jsonlite); library(lme4)})
icuSetCollate(locale = "en_US")
set.seed(1)
folder <- "tests/formula"
n <- 48
draw <- function(levels) sample(rep_len(levels, n))
blank <- function(values, rows) replace(values, rows, NA)
simulated <- data.frame(
  y = blank(round(rnorm(n), 2), 2), x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 2), k = draw(-2:5),
  gappy = blank(round(rnorm(n, 3), 2), c(5, 11, 30)), a = draw(c("b", "a", "C")), b = draw(c("on", "off")),
  odd = draw(c("<5 s", "A&B", "Größe", "grau", "10", "9", "_z", "a b", "ab", "Éa")),
  holed = blank(draw(c("u", "v", "w")), c(7, 11)), flag = draw(c(TRUE, FALSE)),
  maybe = blank(draw(c(TRUE, FALSE)), c(3, 5, 20)), dose = draw(c(0.5, 2, 10)),
  grade = draw(c("low", "mid", "high", "top", "peak")), key_resp.corr = draw(0:1), `study-time` = draw(1:6),
  `my cond` = draw(c("p", "q")), id = draw(c(1, 2, 10, 20)), site = draw(c("north", "east")),
  weight = round(runif(n), 4), check.names = FALSE
)
write.csv(simulated, file.path(folder, "table.csv"), row.names = FALSE, na = "", quote = FALSE)
data <- simulated
data$grade <- ordered(data$grade, c("low", "mid", "high", "top", "peak"))

written <- c(
  "y ~ 1", "y ~ x + I(x^2) + I(k**3)", "y ~ (x + a + b)^2", "y ~ (x + a + b + z)^3 - x:a:b", "y ~ a/b", "y ~ a/b/x",
  "y ~ (a + b)/x", "y ~ x %in% a + a", "y ~ a * b - a", "y ~ a * b - 1", "y ~ 0 + x + a:b", "y ~ -1 + x:a + b",
  "y ~ a:b", "y ~ b:a + a", "y ~ x:a + z:a", "y ~ 0 + flag + a", "y ~ flag * maybe", "y ~ grade * b", "y ~ 0 + grade",
  "y ~ odd", "y ~ holed + gappy", "y ~ scale(gappy) * holed", "y ~ scale(x, scale=FALSE) + scale(z, center = F)",
  "y ~ scale(z, 5, 2)", "y ~ I(scale(z)^2) + scale(log(z))", "y ~ poly(z, 3) * b", "y ~ poly(z,1)",
  "y ~ poly(x, degree=2, raw=TRUE)", "y ~ factor(dose) + as.factor(k)", "y ~ factor(id):x", "y ~ factor(flag)",
  "y ~ relevel(factor(a), ref='C')", "y ~ relevel(factor(a), 2)", "y ~ ordered(dose)",
  "y ~ factor(a, levels=c('C','b','a'), labels=c('one','two','three'))", "y ~ log(z) + log(z, 2):sqrt(z) + exp(-x)",
  "y ~ x + offset(log(z)) + offset(k)", "y ~ key_resp.corr * `study-time` + `my cond` + log(`study-time`)",
  "y ~ I(x>0) + (z > 5) + I(a == 'a' | k<0)", "y ~ I(x*z/2-1) + I(k%%2) + I(k%/%2) + I(k %in% 1:2) + I(-x^2)",
  "y ~ I(x/100000) + I(x*0.0001) + I(x * 1e3) + I(x + .50) + I(x - 2L)", "y ~ cut(z, 3)", "y ~ cut(x, c(-Inf, 0, Inf))",
  "y ~ ifelse(is.na(gappy), 0, gappy) + is.na(gappy)", "log(z) ~ I(x - mean(x))", "y ~ as.numeric(grade)",
  "y ~ (1 + x) * a", "y ~ x + 0 + 1", "y ~ x - 0", "y ~ a + x + a", "y ~ I(!flag)"
)
random_terms <- function(depth) {
  if (depth == 0) return(sample(c("x", "z", "a", "b", "flag", "factor(dose)", "poly(z, 2)"), 1))
  sides <- c(random_terms(depth - 1), random_terms(sample(depth, 1) - 1))
  if (sides[1] == sides[2]) return(sides[1])
  paste0("(", paste(sample(sides), collapse = sample(c(" + ", " + ", " * ", ":", "/"), 1)), ")")
}
drawn <- unique(replicate(80, paste0("y ~ ", sample(c("", "", "0 + "), 1), random_terms(2), " + ", random_terms(1))))

digest <- function(matrix, weight) list(names = I(colnames(matrix)), sums = I(drop(weight %*% matrix)))
fixed <- function(formula, contrasts = NULL) {
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  rows <- as.integer(rownames(frame))
  matrix <- model.matrix(terms(frame), frame, if (length(contrasts)) lapply(contrasts, sub, pattern = "^", replacement = "contr."))
  offset <- model.offset(frame)
  c(list(formula = formula, dropped = I(setdiff(1:n, rows))), digest(matrix, data$weight[rows]),
    if (length(contrasts)) list(contrasts = contrasts), if (length(offset)) list(offset = sum(offset * data$weight[rows])))
}
coded <- list(list(a = "sum"), list(a = "sum", b = "sum", flag = "sum", grade = "treatment"),
              list(a = "helmert", grade = "sum"), list(a = "poly", grade = "helmert"))

mixed <- function(formula) {
  parts <- lFormula(as.formula(formula), data, control = lmerControl(check.nobs.vs.nRE = "ignore"))$reTrms
  groups <- parts$flist[attr(parts$flist, "assign")]
  list(formula = formula, blocks = unname(Map(function(names, group, values) {
    list(group = group, names = I(names), levels = I(levels(values)), codes = I(as.integer(values)))
  }, parts$cnms, names(parts$cnms), groups)))
}

expressions <- c(
  "-x^2", "2^-k", "2^3^2 + x", "-k %% 3", "k %/% -2", "z %% 0.75", "x - z - k", "x / z * k", "!x > 0 & flag", "!flag == maybe",
  "flag | maybe & x > 0", "maybe & flag", "maybe | flag", "!maybe", "maybe + flag", "gappy >= 3", "k %in% c(-1, 2)",
  "!k %in% 1:3", "gappy %in% c(NA, 3)", "holed %in% c('u', 'w')", "holed != 'u'", "a == holed", "grade >= 'high'",
  "ifelse(gappy > 3, 1, -1)", "ifelse(maybe, 'yes', holed)", "ifelse(x > 0, NA, x)", "ifelse(x > 0, flag, FALSE)",
  "ifelse(k > 0, log(k), NA)", "is.na(holed)", "abs(x) + sign(k)", "log(z) + log2(z) + log10(z) + log1p(z) + log(z, base = 3)",
  "exp(x) * sqrt(z)", "floor(x) + 10 * ceiling(x)", "round(k / 2)", "round(x, 1)", "round(z * 10, -1)",
  "pmin(x, gappy, 0.5)", "pmax(x, gappy, na.rm = TRUE)", "plogis(x) + qlogis(z / 10) + atanh(z / 10) + sin(x) + cos(pi * x)",
  "scale(gappy)", "rank(k)", "ntile(gappy, 4)", "ntile(k, 5)", "cut(z, 4)", "cut(k, c(-2, 0, 5))",
  "cut(k, c(-2, 0, 5), right = FALSE, include.lowest = TRUE)", "cut(gappy, c(-Inf, 3, Inf), c('low', 'high'))",
  "cut(z, quantile(z, c(0, 1/3, 2/3, 1)), include.lowest = TRUE)", "cut(z, 3, labels = FALSE)", "cut(z * 1000, 3)",
  "factor(dose)", "factor(odd)", "as.numeric(factor(a))", "as.numeric(as.character(factor(dose)))", "as.integer(x * 3)",
  "as.logical(k)", "x - mean(x) + sd(z) * median(k)", "(z - min(z)) / (max(z, 20) - sum(flag))", "z > quantile(z, 0.3)",
  "gappy - mean(gappy, na.rm = TRUE)", "x + mean(gappy, na.rm = FALSE)", "ave(x, id)", "ave(x, a, b)",
  "ave(x, a, FUN = sd) + ave(z, b, FUN = max)"
)
value <- function(expression) {
  answer <- drop(suppressWarnings(eval(str2lang(expression), c(data, ntile = dplyr::ntile))))
  c(list(expression = expression, values = I(as.vector(answer))), if (is.factor(answer)) list(levels = I(levels(answer))))
}

answers <- list(
  fixed = c(lapply(c(written, drawn), fixed), lapply(coded, function(kinds) fixed("y ~ a * b + flag + grade", kinds))),
  mixed = lapply(c("x ~ (z | id)", "x ~ (1 | site/id)", "x ~ (0 + a | site:id) + (1 | k)", "x ~ (1 | site/b/id)",
                   "x ~ (a * z | id)", "x ~ (z - 1 | id)"), mixed),
  expressions = lapply(expressions, value)
)
lines <- function(cases) paste(vapply(cases, toJSON, "", auto_unbox = TRUE, digits = I(12), na = "null"), collapse = ",\n")
writeLines(c(sprintf('{"made_with": "%s, lme4 %s",', R.version.string, packageVersion("lme4")),
             paste(sprintf('"%s": [\n%s\n]', names(answers), vapply(answers, lines, "")), collapse = ",\n"), "}"),
           file.path(folder, "r_answers.json"))
