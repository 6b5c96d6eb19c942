"""Spark MLlib's FPGrowth on all cores: BASKETS COUNT CONFIDENCE OUTPUT. Prints the number of rules."""

import os
import sys

from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession, functions

path, count, confidence, output = sys.argv[1:]
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.driver.memory", "8g")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .getOrCreate()
)
items = functions.array_distinct(functions.split(functions.trim("value"), " "))
baskets = spark.read.text(path).select(items.alias("items")).cache()
support = (int(count) - 0.5) / baskets.count()  # Spark rounds the count up
model = FPGrowth(minSupport=support, minConfidence=float(confidence)).fit(baskets)
model.associationRules.write.mode("overwrite").parquet(output)
print(spark.read.parquet(output).count())
