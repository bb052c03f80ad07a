package diaghttp

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// checkOrigin refuses what a browser sends on behalf of another origin. Browsers
// attach loopback's trust and a remembered token to such requests, and even a GET
// starts a session here. Following a link to the page is let through, since the page
// does nothing by being loaded.
func checkOrigin(r *http.Request, page bool) error {
	link := page && (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Header.Get("Upgrade") == ""
	switch site := r.Header.Get("Sec-Fetch-Site"); site {
	case "same-origin", "none":
		return nil
	case "":
		// Browsers leave it off WebSockets, and off plain HTTP to another machine.
	default:
		if link && r.Header.Get("Sec-Fetch-Mode") == "navigate" && cmp.Or(r.Header.Get("Sec-Fetch-Dest"), "document") == "document" {
			return nil
		}
		return statusErrorf(http.StatusForbidden, "Sec-Fetch-Site says that this request comes from another origin, which is always refused; open the dashboard itself, or type the address")
	}

	header := "Origin"
	if r.Header.Get(header) == "" {
		if header = "Referer"; link || r.Header.Get(header) == "" {
			return nil
		}
	}
	if isOwnOrigin(r, r.Header.Get(header)) {
		return nil
	}
	return statusErrorf(http.StatusForbidden, "%s does not match Host, so this request comes from another origin, which is always refused. "+
		"A proxy must pass on the browser's host and port, in Host or in X-Forwarded-Host (nginx: proxy_set_header Host $http_host)", header)
}

// isOwnOrigin reports whether address lies on the host that the browser asked for.
// Forwarding headers can be believed here: a page cannot set them on a request to
// another origin without a preflight, and no preflight is ever granted.
func isOwnOrigin(r *http.Request, address string) bool {
	origin, err := url.Parse(address)
	if err != nil || origin.Host == "" {
		return false
	}
	usualPort := "443"
	switch secure := r.TLS != nil && forwardingHeader(r.Header) == ""; {
	case origin.Scheme == "https":
	case origin.Scheme == "http" && !secure:
		usualPort = "80"
	default:
		return false
	}
	impliedPort := cmp.Or(firstHop(r, "X-Forwarded-Port"), usualPort)
	for _, host := range []string{r.Host, firstHop(r, "X-Forwarded-Host"), forwardedHost(r)} {
		own := url.URL{Host: host}
		if host != "" && strings.EqualFold(own.Hostname(), origin.Hostname()) &&
			cmp.Or(own.Port(), impliedPort) == cmp.Or(origin.Port(), usualPort) {
			return true
		}
	}
	return false
}

// firstHop returns what the proxy nearest to the browser put in a header.
func firstHop(r *http.Request, header string) string {
	first, _, _ := strings.Cut(r.Header.Get(header), ",")
	return strings.TrimSpace(first)
}

// forwardedHost returns the host in RFC 7239's Forwarded header.
func forwardedHost(r *http.Request) string {
	for pair := range strings.SplitSeq(firstHop(r, "Forwarded"), ";") {
		if key, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(key, "host") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}
