package diaghttp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"
)

// object is a JSON object of the OpenAPI document.
type object = map[string]any

func openAPIRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/openapi.json", summary: "This description of the API.",
		returns: object{}, quick: true,
		handle: func(c *call) error { return c.reply(openAPI(c.server.routes)) },
	}}
}

func openAPI(routes []route) object {
	types := newSchemas()
	paths := map[string]object{}
	for i := range routes {
		rt := routes[i]
		rt.path = templatePath(rt.path)
		if paths[rt.path] == nil {
			paths[rt.path] = object{}
		}
		paths[rt.path][strings.ToLower(rt.method)] = operation(&rt, types)
	}
	failure := object{
		"description": "The cause and the remedy. Where pprof was asked for, as plain text with X-Go-Pprof: 1.",
		"content": object{
			problemType:  object{"schema": types.of(reflect.TypeFor[problem]())},
			"text/plain": object{"schema": object{"type": "string"}},
		},
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "diagpipe", "version": "1",
			"description": "Parameters come as query, form or JSON body, whatever the Content-Type says, with keys in any letter case.",
		},
		"servers":  []object{{"url": "."}}, // wherever this document was found
		"security": []object{{}, {"bearer": []string{}}, {"basic": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":   types.named,
			"responses": object{"Problem": failure},
			"securitySchemes": object{
				"bearer": object{"type": "http", "scheme": "bearer"},
				"basic":  object{"type": "http", "scheme": "basic", "description": "The token is the password."},
			},
		},
	}
}

// templatePath names chi's catch-all, since OpenAPI has only named wildcards.
func templatePath(path string) string { return strings.Replace(path, "*", "{rest}", 1) }

func operation(rt *route, types *schemas) object {
	id := strings.ToLower(rt.method)
	parameters, properties := []object{}, object{}
	for segment := range strings.SplitSeq(rt.path, "/") {
		if name, ok := strings.CutPrefix(segment, "{"); ok {
			name = strings.TrimSuffix(name, "}")
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": object{"type": "string"}})
			segment = "by_" + name
		}
		for word := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '_' || r == '.' }) {
			id += capitalized(word)
		}
	}
	for _, p := range rt.params {
		for i, name := range append([]string{p.name}, p.aliases...) {
			summary, def := p.summary, p.def
			if i > 0 {
				summary, def = "Another name for "+p.name+", which it overrides.", ""
			}
			parameters = append(parameters, object{"name": name, "in": "query", "description": summary, "schema": p.kind.schema(def)})
			property := p.kind.schema(def)
			property["description"] = summary
			switch {
			case p.kind.join != nil:
				property["type"] = []string{"string", "array"}
				property["items"] = object{"type": []string{"string", "object"}}
			case property["type"] == "string" && p.kind.choices == nil:
				property["type"] = []string{"string", "number"}
			}
			properties[name] = property
		}
	}
	op := object{
		"operationId": id, "summary": rt.summary, "parameters": parameters,
		"responses": object{
			strconv.Itoa(rt.successStatus()): success(rt, types),
			"default":                        object{"$ref": "#/components/responses/Problem"},
		},
	}
	if rt.method == http.MethodPost && len(properties) > 0 {
		body := object{"schema": object{"type": "object", "properties": properties}}
		op["requestBody"] = object{"content": object{jsonType: body, "application/x-www-form-urlencoded": body}}
	}
	return op
}

func (k kind) schema(def string) object {
	s := object{"type": cmp.Or(k.jsonType, "string")}
	if k.choices != nil {
		s["enum"] = k.choices
	}
	if def != "" && s["type"] == "string" {
		s["default"] = def
	} else if def != "" {
		s["default"] = json.RawMessage(def)
	}
	return s
}

func success(rt *route, types *schemas) object {
	content := object{}
	for _, contentType := range rt.produces {
		mediaType, _, _ := strings.Cut(contentType, ";")
		content[mediaType] = object{}
		if mediaType == ndjsonType {
			content[mediaType] = object{"schema": types.of(reflect.TypeFor[streamLine]())}
		}
	}
	if rt.returns != nil {
		content[jsonType] = object{"schema": types.of(reflect.TypeOf(rt.returns))}
	}
	response := object{"description": http.StatusText(rt.successStatus())}
	if len(content) > 0 {
		response["content"] = content
	}
	if rt.status == http.StatusCreated {
		response["headers"] = object{"Location": object{"description": "The new item, relative to this request's address.", "schema": object{"type": "string"}}}
	}
	return response
}

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
