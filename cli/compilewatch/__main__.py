from compilewatch.main import app

app(prog_name="compilewatch")
