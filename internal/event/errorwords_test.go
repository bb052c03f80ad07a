package event

import "testing"

func TestWhatReadsAsAnError(t *testing.T) {
	for message, want := range map[string]bool{
		"audit failed: no such host": true, "[ERROR] saving order 12": true, "Could not reach the queue": true, "http: panic serving 10.0.0.1": true,
		"GET /error 200": false, `search for "failed"`: false, "q=error": false, "10 sent, 0 failed": false, "sent: 10, failed: 0": false,
		"no errors": false, "terror": false, "": false,
	} {
		if ReadsAsError(message) != want {
			t.Errorf("it is %v that %q reads as an error", !want, message)
		}
	}
}
