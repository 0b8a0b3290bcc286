"""Prefect's server for the length of one command: no pages, no cron."""

import argparse
import gc

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    gc.disable()  # a fifth of the start's time
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    uvicorn.run(app, **vars(parser.parse_args()), log_level="error", lifespan="on")
