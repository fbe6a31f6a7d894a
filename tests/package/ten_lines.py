from fastapi import FastAPI

from fastapi_toa import tool

app = FastAPI()


@app.get("/double")
@tool
def double(n: int) -> int:
    return 2 * n


app.include_toa()
