import json
import subprocess
import sys

from starlette.responses import JSONResponse

from tests.support.rig import eventually, hello


def test_every_line_is_json_and_an_upstream_error_gets_one_without_its_text(rig, tmp_path):
    command = [sys.executable, "-m", "gateway", "serve", "--upstream", f"{rig.upstream}/v1", "--port", "0"]
    path = tmp_path / "log"
    rig.home.mkdir()
    (rig.home / "config.toml").write_text('log_format = "json"\n', encoding="utf-8")

    def logged(event):
        lines = path.read_text(encoding="utf-8").split("\n")[:-1]
        return [line for line in map(json.loads, lines) if line["event"] == event]

    with path.open("wb") as log, subprocess.Popen(command, stderr=log) as gateway:
        try:
            rig.url = eventually(lambda: logged("listening"))[0]["url"].removesuffix("/v1")
            assert rig.post("chat", hello("chat")).status_code == 200
            failed = []
            for mode in ("observe", "intervene"):
                rig.say(JSONResponse({"error": {"message": "cannot serve: private words"}}, 503))
                response = rig.post("chat", hello("chat"), headers={"x-gateway-mode": mode})
                failed.append(response.headers["x-gateway-request-id"])
        finally:
            gateway.terminate()
    lines = {(it["request"], it["caller"], it["model"], it["status"]) for it in logged("upstream_error")}
    assert lines == {(request, "local", "scripted", 503) for request in failed}
    assert "private words" not in path.read_text(encoding="utf-8")
