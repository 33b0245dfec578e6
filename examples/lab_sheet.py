"""From a lab's spreadsheet, with a title, units and gaps, to a report.

The values are New York's air quality in 1973; see src/eigenlens/examples/README.md for the credit.
"""

import calendar
import csv
from importlib.resources import files

import xlsxwriter

from eigenlens import analyze

_, *days = csv.reader((files("eigenlens") / "examples" / "airquality.csv").read_text().splitlines())
with xlsxwriter.Workbook("air.xlsx") as book:
    sheet = book.add_worksheet("Readings")
    sheet.write("A1", "Daily readings, summer 1973")
    sheet.write_row("B3", ["Date", "Month", "Ozone", "Sunlight", "Wind", "Temperature"])
    sheet.write_row("D4", ["ppb", "langleys", "mph", "°F"])
    for row, (*readings, month, day) in enumerate(days, 4):
        values = [float(each) if each else "n.d." for each in readings]
        sheet.write_row(row, 1, [f"1973-{month:0>2}-{day:0>2}", calendar.month_name[int(month)], *values])

result = analyze("air.xlsx", 2, rotate="varimax")
print(result)
result.report("air.html")
