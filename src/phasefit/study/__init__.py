"""What the pipeline's rules do. Each script in scripts/ calls one function of this package.

config_files, config, plan   read the config, and expand it into jobs
job, environment             set up a job's threads, log and variables
inputs                       prepare the data sets
graphs, mining               build, sweep and run one algorithm on one data set
cases, answers, baselines    run it or a baseline once, and compare the answers
race, disturbance, timings   time them fairly, and write the tables
tuner, placement, benchmark  run the further studies
records                      copy the history and the provenance into the results
"""
