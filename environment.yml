# The full environment: rlmem, its tests, and R for engine="lme4" and for the scripts that compare with R.
#   micromamba create -y -n rlmem -f environment.yml    (or: conda env create -f environment.yml)
name: rlmem
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - r-base=4.5
  - rpy2>=3.6
  # engine="lme4": pymer4 loads all of these when it is imported.
  - r-lme4>=2.0
  - r-lmertest
  - r-emmeans
  - r-broom
  - r-broom.mixed
  - r-tibble
  - r-boot
  - r-report
  - r-parameters
  - r-performance
  - r-insight
  # The tests read datasets from these, and from lme4 and lmerTest.
  - r-afex
  - r-glmmtmb
  - r-jsonlite
  - r-ordinal
  - r-pbkrtest
  # Reference answers and benchmarks in scripts/. The hierarchical ones also need jags and r-rjags.
  - r-bayesfactor
  - r-dplyr
  - r-effectsize
  - r-metafor
  - r-mgcv
  - r-nlme
  - r-ppcor
  - r-proc
  - r-psych
  - r-sandwich
  - pip:
      - -e .[test,lme4]
