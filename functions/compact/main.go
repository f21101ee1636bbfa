// Command compact is the Lambda function that merges segments, applies retention and collects
// garbage, once a minute and on request.
package main

import (
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/function"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/maintain"
)

func main() {
	function.Start(func(a *app.App) (function.Job, error) {
		jobs := maintainapp.New(a, maintain.Timing{})
		jobs.MountCompact()
		return jobs.Scheduled(maintain.JobCompact, function.Worker), nil
	})
}
