from stock import WITH_ARM, install

for runtime in WITH_ARM:
    install(runtime)
