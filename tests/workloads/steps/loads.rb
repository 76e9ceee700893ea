# Loads each library that it is given. None is an extension, which Ruby finds out afterwards.
def load_library(path)
  require path
rescue LoadError
  nil
end

load_library("no such library")
STDOUT.syswrite("ready\n")
STDIN.gets
ARGV.each { |path| load_library(path) }
sleep 1 # The tracer needs the process, to find the last library.
