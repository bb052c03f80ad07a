package diaghttp

import "testing"

func TestEverySchemaNameIsServedAndMeansOneType(t *testing.T) {
	served := openAPI(allRoutes())["components"].(object)["schemas"].(object)
	taken := map[string]bool{}
	for goType, name := range schemaNames {
		if taken[name] || served[name] == nil {
			t.Errorf("%s, the name of %v, is taken twice or is in no answer", name, goType)
		}
		taken[name] = true
	}
}
