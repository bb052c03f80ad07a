// Package diagfiber records the requests of an app of fiber v3.
package diagfiber

import (
	"context"

	"github.com/gofiber/fiber/v3"

	"github.com/diagpipe/diagpipe/contrib/diagfasthttp"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// Use records each request of app with its route, the error that its handler returned, and the status
// that the error handler made of that. Call it before adding any route or middleware. Calls and logs
// find the request through c, or c.Context().
func Use(app *fiber.App, opts ...diag.HTTPOption) {
	// The error handler runs after all middleware, so only the server's handler sees the status.
	server := app.Server()
	server.Handler = diagfasthttp.Middleware(server.Handler, opts...)
	app.Use(describe)
}

func describe(c fiber.Ctx) (err error) {
	if !eventpipe.Listening() {
		return c.Next()
	}
	ctx := diagfasthttp.Context(c.RequestCtx())
	if c.Context() == context.Background() {
		c.SetContext(ctx)
	}
	// fiber finds the route only on the way to its handler.
	defer func() {
		if c.Matched() {
			diag.SetRoute(ctx, c.Route().Path)
		}
		diag.SetError(ctx, err)
	}()
	return c.Next()
}
