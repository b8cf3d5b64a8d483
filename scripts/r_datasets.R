# The datasets of R's packages on which the tests compare rlmem with R. They are their authors', so the tests get
# them from R, and none is stored here. To write each as a CSV file, with its factors' levels in levels.json:
#   Rscript scripts/r_datasets.R FOLDER
from <- function(package, name) get(data(list = name, package = package, envir = environment()))

stroop_means <- function(trials) {
  trials <- subset(trials, pno %in% levels(pno)[1:60] & !is.na(rt))
  cells <- rt ~ pno + condition + congruency
  transform(aggregate(cells, trials, mean), n = aggregate(cells, trials, length)$rt)
}
# Eight people from each task, which is enough for a test and quick.
some_readers <- c(paste0("N", c(1, 3, 5:9, 12)), paste0("L", c(1, 2, 4:9)))

datasets <- lapply(FUN = droplevels, list(
  sleepstudy = from("lme4", "sleepstudy"),
  penicillin = from("lme4", "Penicillin"),
  dyestuff2 = from("lme4", "Dyestuff2"),
  cbpp = from("lme4", "cbpp"),
  verbagg = transform(subset(from("lme4", "VerbAgg"), as.integer(id) <= 80), y = as.integer(r2 == "Y")),
  wine = transform(from("ordinal", "wine"), rating = as.integer(rating)),
  ham = from("lmerTest", "ham"),
  carrots = subset(from("lmerTest", "carrots"), !is.na(Preference)),
  beets = from("pbkrtest", "beets"),
  salamanders = from("glmmTMB", "Salamanders"),
  obk = from("afex", "obk.long"),
  fhch = subset(from("afex", "fhch2010"), correct & id %in% some_readers),
  # Smithson and Verkuilen's squeeze, since a beta outcome cannot be 0 or 1.
  sk2011 = transform(from("afex", "sk2011.1"), p = (response / 100 * (length(response) - 1) + 0.5) / length(response)),
  stroop_means = stroop_means(from("afex", "stroop")),
  md121 = from("afex", "md_12.1")
))

if (sys.nframe() == 0) {
  folder <- commandArgs(TRUE)[1]
  for (name in names(datasets)) write.csv(datasets[[name]], file.path(folder, paste0(name, ".csv")), row.names = FALSE)
  factors <- lapply(datasets, function(data) lapply(Filter(is.factor, data), levels))
  jsonlite::write_json(factors, file.path(folder, "levels.json"))
}
