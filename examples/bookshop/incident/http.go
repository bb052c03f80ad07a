package incident

import (
	"io"
	"net/http"
)

// Register serves GET /incidents, and PUT and DELETE /incidents/{names}. After each
// switch it calls tell, with which a service passes the request on to another.
func Register(mux *http.ServeMux, tell func(*http.Request) error) {
	mux.HandleFunc("GET /incidents", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, List())
	})
	serveSwitch := func(w http.ResponseWriter, r *http.Request) {
		if err := Switch(r.PathValue("names"), r.Method == http.MethodPut); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else if err := tell(r); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
	mux.HandleFunc("PUT /incidents/{names}", serveSwitch)
	mux.HandleFunc("DELETE /incidents/{names}", serveSwitch)
}
