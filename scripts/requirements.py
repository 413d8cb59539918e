"""Print the requirements of one of setup.cfg's extras, one to a line."""

import configparser
import sys

config = configparser.ConfigParser()
config.read("setup.cfg", encoding="utf-8")
print(config["options.extras_require"][sys.argv[1]])
