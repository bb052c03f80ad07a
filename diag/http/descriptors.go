package diaghttp

import (
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/serve/question"
)

func descriptorRoutes() []route {
	return groupRoutes("/descriptors", "open descriptors in groups, those that grow first.", "5", question.Descriptors, analysis.Descriptors)
}
