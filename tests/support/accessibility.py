"""An accessibility check for browser tests."""

from axe_playwright_python.sync_playwright import Axe


def assert_accessible(page):
    """Assert that the page has no horizontal scrolling, and no serious axe violation outside plots."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
    options = {"resultTypes": ["violations"]}
    violations = Axe().run(page, context={"exclude": [".main-svg"]}, options=options).response["violations"]
    serious_violations = [
        violation for violation in violations if violation["impact"] in ("serious", "critical")
    ]
    assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious_violations] == [], (
        page.url
    )
