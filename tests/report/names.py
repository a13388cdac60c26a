from pathlib import Path

ROOT = Path(__file__).parents[2]
ZONE = "Europe/Berlin"
GRID_ID = "<script>alert(1)</script>"
ODD_IDS = ["007", "7", "=1+1", "<b>x</b>", "O'Neil"]
