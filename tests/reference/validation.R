# R's scores of R's own predictions, for tests/evaluation/test_reference.py.
# Run `Rscript validation.R` in this folder, with GELOVEN_DIR set as for the tests.
# It needs survival, riskRegression, prodlim, rms and geepack.
suppressMessages({
  library(survival)
  library(riskRegression)
  library(prodlim)
  library(rms)
  library(geepack)
})

cloglog <- function(risk) log(-log1p(-risk))

by_score <- function(risk, formula, data, horizon) {
  found <- Score(list(model = risk), formula, data, times = horizon, cause = 1, summary = "ipa")
  brier <- found$Brier$score[model == "model"]
  auc <- found$AUC$score
  c(auc = auc$AUC, auc_error = auc$se, brier = brier$Brier, brier_error = brier$se, ipa = brier$IPA)
}

one_risk <- function(time, status, risk, horizon) {
  followed <- Surv(pmin(time, horizon), status * (time <= horizon))
  x <- cloglog(risk)
  harrell <- concordance(followed ~ risk, reverse = TRUE)
  line <- coxph(followed ~ x, robust = TRUE)
  curve <- cph(followed ~ rcs(x, 3), x = TRUE, y = TRUE, surv = TRUE)
  smooth <- 1 - survest(curve, data.frame(x), times = horizon)$surv
  c(
    harrell_c = harrell$concordance,
    harrell_c_error = sqrt(harrell$var),
    uno_c = concordance(followed ~ risk, reverse = TRUE, timewt = "n/G2")$concordance,
    by_score(risk, Surv(time, status) ~ 1, data.frame(time, status), horizon),
    observed_expected = (1 - summary(survfit(followed ~ 1), times = horizon)$surv) / mean(risk),
    slope = unname(coef(line)),
    slope_error = sqrt(line$var[1]),
    ici = mean(abs(smooth - risk))
  )
}

# Wolbers et al. (2014), pair by pair.
wolbers <- function(data, risk, horizon) {
  censoring <- prodlim(Hist(time, status > 0) ~ 1, data, reverse = TRUE)
  followed <- stepfun(censoring$time, c(1, censoring$surv), right = TRUE)(data$time)
  sums <- rowSums(sapply(which(data$status == 1 & data$time <= horizon), function(i) {
    later <- data$time > data$time[i] | (data$time == data$time[i] & data$status == 0)
    spared <- data$time <= data$time[i] & data$status == 2
    weight <- (later / followed[i] + spared / followed) / followed[i]
    c(sum(weight * (1 + sign(risk[i] - risk)) / 2), sum(weight))
  }))
  sums[1] / sums[2]
}

competing <- function(time, status, risk, horizon) {
  data <- data.frame(time, status, risk, x = cloglog(risk), id = seq_along(time))
  marginal <- prodlim(Hist(time, status) ~ 1, data)
  data$pseudo <- c(jackknife(marginal, times = horizon, cause = 1))
  regress <- function(terms) {
    geese(terms, data = data, id = id, family = gaussian, mean.link = "cloglog", scale.fix = TRUE)
  }
  line <- regress(pseudo ~ x)
  data$bend <- c(rcspline.eval(data$x, nk = 3))
  curve <- regress(pseudo ~ x + bend)
  smooth <- 1 - exp(-exp(cbind(1, data$x, data$bend) %*% curve$beta))
  expanded <- finegray(Surv(time, factor(status)) ~ risk, data, etype = "1")
  harrell <- concordance(
    Surv(fgstart, fgstop, fgstatus * (fgstop <= horizon)) ~ risk, expanded,
    weights = fgwt, reverse = TRUE
  )
  c(
    harrell_c = harrell$concordance,
    uno_c = wolbers(data, risk, horizon),
    by_score(risk, Hist(time, status) ~ 1, data, horizon),
    observed_expected = unname(unlist(predict(marginal, times = horizon, cause = 1))) / mean(risk),
    slope = unname(line$beta[2]),
    slope_error = sqrt(line$vbeta[2, 2]),
    ici = mean(abs(smooth - risk))
  )
}

# The Cox model with progesterone receptor of McLernon et al. (2023), from Rotterdam to GBSG.
mclernon <- function() {
  terms <- function(size, cohort) {
    pgr <- pmin(cohort$pgr, quantile(rotterdam$pgr, 0.99, type = 1))
    nodes <- pmin(cohort$nodes, quantile(rotterdam$nodes, 0.99, type = 1))
    data.frame(
      size = factor(size), high = cohort$grade == 3,
      nodes, nodes_bend = c(rcspline.eval(nodes, knots = c(0, 1, 9))),
      pgr, pgr_bend = c(rcspline.eval(pgr, knots = c(0, 41, 486)))
    )
  }
  years <- with(rotterdam, ifelse(recur == 0 & death == 1, dtime, rtime)) / 365.25
  failed <- with(rotterdam, recur | death) & years <= 5
  model <- coxph(Surv(pmin(years, 5), failed) ~ ., terms(as.integer(rotterdam$size), rotterdam))
  new <- terms(cut(gbsg$size, c(0, 20, 50, Inf), labels = FALSE), gbsg)
  risk <- 1 - c(summary(survfit(model, new), times = 5)$surv)
  list(risk = risk, scores = one_risk(gbsg$rfstime / 365.25, gbsg$status, risk, 5))
}

cause_specific <- function(formula, old, new, horizon) {
  risk <- c(predictRisk(CSC(formula, old), new, times = horizon, cause = 1))
  list(risk = risk, scores = competing(new$time, new$status, risk, horizon))
}

# Recurrence by five years, as in van Geloven et al. (2022).
geloven <- function() {
  cohort <- function(name) {
    path <- file.path(Sys.getenv("GELOVEN_DIR"), paste0("geloven_", name, ".csv"))
    transform(read.csv(path, stringsAsFactors = TRUE), status = status_num)
  }
  formula <- Hist(time, status) ~ age + size + ncat + hr_status
  cause_specific(formula, cohort("development"), cohort("validation"), 5)
}

# Whole months and much censoring, which those data lack before the horizon. Cause 1 is death.
months <- function() {
  data <- with(mgus2, data.frame(
    time = ifelse(pstat == 1, ptime, futime), status = ifelse(pstat == 1, 2, death), age, sex
  ))
  cause_specific(Hist(time, status) ~ age + sex, data, data, 150.5)
}

found <- list(mclernon = mclernon(), geloven = geloven(), mgus2 = months())
scores <- do.call(rbind, lapply(names(found), function(name) {
  write(signif(found[[name]]$risk, 7), paste0(name, "_risks.txt"), ncolumns = 1)
  data.frame(data = name, score = names(found[[name]]$scores), value = found[[name]]$scores)
}))
write.csv(transform(scores, value = signif(value, 6)), "scores.csv", row.names = FALSE, quote = FALSE)
