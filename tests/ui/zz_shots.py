from playwright.sync_api import expect


def test_shots(new_page, deployment, circuits):
    c = circuits
    c.trip("crm", "HTTP 503 from https://crm.example/v2/contacts", ago=19 * 3600)
    c.recover("crm", ago=17.5 * 3600)
    c.trip("crm", "HTTP 503 from https://crm.example/v2/contacts", ago=2400, recovery_timeout=2460)
    c.hold("warehouse", 7200, "database upgrade (by admin)", ago=3000)
    c.pause("shop", 400)
    c.trip("payments", "No answer from https://pay.example/charges within 60 s", ago=9 * 3600)
    c.recover("payments", ago=8.2 * 3600)
    for theme in ("light", "dark"):
        page = new_page("admin", color_scheme=theme, viewport={"width": 1200, "height": 440})
        page.goto(deployment.url + "/plugin/circuits")
        f = page.frame_locator("iframe")
        expect(f.locator(".state").first).to_be_visible()
        page.screenshot(path=f"/tmp/ops-{theme}.png")
    f.locator(".name").first.click()
    page.set_viewport_size({"width": 900, "height": 600})
    page.screenshot(path="/tmp/ops-narrow.png")
    f.get_by_role("button", name="Open").first.click()
    page.screenshot(path="/tmp/ops-dialog.png")
