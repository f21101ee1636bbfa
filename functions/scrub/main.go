// Command scrub is the Lambda function that verifies stored objects, once an hour and on request.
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
		jobs.MountScrub()
		return jobs.Scheduled(maintain.JobScrub, function.Worker), nil
	})
}
