"""Use your own `nn.Module`, from networks.py, as a factor's network."""

import pgmuda

model = pgmuda.parse("""
    y → h
    d → z
    h, z → x
    q {
        x, d → y  via python("networks:Gated", width = 32)
    }
""")
run = model.fit("visits.csv", label="outcome", domain="hospital", target="north", steps=500)
print(run.module.q_y_net)
print(run)
