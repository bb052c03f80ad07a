// Package diagfiber2 records the requests of an app of fiber v2.
package diagfiber2

import (
	"context"
	"reflect"

	"github.com/gofiber/fiber/v2"

	"github.com/diagpipe/diagpipe/contrib/diagfasthttp"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// Use records each request of app with its route, the error that its handler returned, and the status
// that the error handler made of that. Call it before adding any route or middleware. Calls and logs
// find the request through c.Context() or c.UserContext().
func Use(app *fiber.App, opts ...diag.HTTPOption) {
	// The error handler runs after all middleware, so only the server's handler sees the status.
	server := app.Server()
	server.Handler = diagfasthttp.Middleware(server.Handler, opts...)
	app.Use(describe)
}

func describe(c *fiber.Ctx) (err error) {
	if !eventpipe.Listening() {
		return c.Next()
	}
	ctx := diagfasthttp.Context(c.Context())
	if c.UserContext() == context.Background() {
		c.SetUserContext(ctx)
	}
	// fiber finds the route only on the way to its handler.
	defer func() {
		if route := c.Route(); !isMiddleware(route) {
			diag.SetRoute(ctx, route.Path)
		}
		diag.SetError(ctx, err)
	}()
	return c.Next()
}

// isMiddleware tells a route of Use, which is where a request that matched nothing ends. Version 2 has no other way to ask.
func isMiddleware(route *fiber.Route) bool {
	use := reflect.ValueOf(route).Elem().FieldByName("use")
	return use.Kind() == reflect.Bool && use.Bool()
}
